package store_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/testenv"
)

func TestDeleteOnFullDisk(t *testing.T) {
	t.Parallel()
	dir := mountSmallDisk(t, "48m")
	if dir == "" {
		return
	}
	s := testDatabase{T: t, address: filepath.Join(dir, "errand.db")}
	db := s.open()
	s.requireNoError(db.ReserveSpace())
	s.requireNoError(db.CheckWritable(t.Context()))
	var sessions []*errand.Session
	var err error
	for _, size := range []int{12 << 20, 100 << 10, 100} { // the first exceeds the reserve; the others fill the disk
		for count := 0; count == 0 || size < 1<<20 && err == nil; count++ {
			var session *errand.Session
			if session, err = db.New(t.Context()); err == nil {
				sessions, err = append(sessions, session), session.Send(t.Context(), strings.Repeat("x", size))
			}
		}
	}
	s.assertErrorContains(err, "is full")
	s.assertErrorIs(db.CheckWritable(t.Context()), syscall.ENOSPC)
	for _, session := range sessions[:20] {
		s.requireNoError(db.Delete(t.Context(), session.ID))
	}
	s.requireNoError(db.CheckWritable(t.Context()))
	must(newEchoAgent().In(must(db.New(t.Context()))).Run(t.Context(), "Hello."))
}

// mountSmallDisk runs the test again in a child with its own mount namespace. It returns a new file system there, and "" in the parent.
func mountSmallDisk(t *testing.T, size string) string {
	dir := os.Getenv(childPath)
	if dir == "" {
		cmd := newChildCommand(t, t.TempDir())
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		out, err := cmd.CombinedOutput()
		if err != nil && (!errors.As(err, new(*exec.ExitError)) || strings.Contains(string(out), "cannot mount")) {
			testenv.Missing(t, "this system allows no private mount: %v %s", err, out)
		} else if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return ""
	}
	if err := syscall.Mount("none", dir, "tmpfs", 0, "size="+size); err != nil {
		t.Fatal("cannot mount: ", err)
	}
	return dir
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	dir := mountSmallDisk(t, "2m")
	if dir == "" {
		return
	}
	s := testDatabase{T: t, address: filepath.Join(dir, "errand.db")}
	fillerPath := filepath.Join(dir, "ballast")
	fill := func() { s.assertErrorIs(os.WriteFile(fillerPath, make([]byte, 3<<20), 0o600), syscall.ENOSPC) }

	fill()
	_, err := s.tryOpen()
	s.assertErrorContains(err, "errand.db", "free")
	s.requireNoError(os.Remove(fillerPath))

	db, calls := s.open(), 0
	session := must(db.New(t.Context()))
	agent := newToolAgent(func(context.Context) { calls++ })
	agent.OnEvent = func(_ context.Context, event errand.Event) {
		if event.Type == errand.EventReply {
			fill()
		}
	}
	_, err = agent.In(session).Run(t.Context(), "Send it.")
	s.assertErrorContains(err, "is full", "free some space")
	if calls != 0 {
		t.Fatal("the tool ran unlogged")
	}

	s.requireNoError(os.Remove(fillerPath))
	agent.OnEvent = nil
	other := s.open()
	s.waitUntil("the lease is given up", func() bool { return must(other.Info(t.Context(), session.ID)).Status == "cut_short" })
	if result := must(agent.In(must(other.Load(t.Context(), session.ID))).Resume(t.Context())); result.Answer != "sent" || calls != 1 {
		t.Fatal(result, calls)
	}
}
