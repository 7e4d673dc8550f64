package store_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/sqlite"
)

// newChildCommand runs the calling test again in another process, with a database's path in its environment.
func newChildCommand(t *testing.T, path string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childPath+"="+path)
	return cmd
}

const childPath = "ERRAND_TEST_CHILD_DATABASE"

func TestResumeAfterKill(t *testing.T) {
	t.Parallel()
	if path := os.Getenv(childPath); path != "" {
		session := must(must(sqlite.Open(path)).New(t.Context()))
		startBlockedRun(t.Context(), session)
		fmt.Println(session.ID)
		_, _ = io.ReadAll(os.Stdin)
		return
	}
	s := newSQLiteDatabase(t)
	cmd := newChildCommand(t, s.address)
	out, _ := must(cmd.StdoutPipe()), must(cmd.StdinPipe())
	s.requireNoError(cmd.Start())
	id := strings.TrimSpace(must(bufio.NewReader(out).ReadString('\n')))

	link := filepath.Join(t.TempDir(), "link.db") // another name for the database must see the same locks
	if os.Symlink(s.address, link) == nil {
		s.address = link
	}
	db := s.open()
	s.assertStatus(db, id, store.StatusRunning)
	runner := newToolAgent(func(context.Context) { t.Error("the tool ran again") }).In(must(db.Load(t.Context(), id)))
	_, err := runner.Resume(t.Context())
	s.assertErrorIs(err, errand.ErrBusy)

	s.requireNoError(cmd.Process.Kill())
	_ = cmd.Wait()
	s.assertStatus(db, id, store.StatusCutShort)
	if used := must(db.Info(t.Context(), id)).Usage; used.Total() == 0 {
		t.Error("the tokens of the run that was cut short are not counted")
	}
	if result := must(runner.Resume(t.Context())); !strings.Contains(result.Answer, "unknown") {
		t.Fatal(result.Answer)
	}
}

func TestConcurrentProcesses(t *testing.T) {
	t.Parallel()
	const processes, runs = 5, 8
	var all sync.WaitGroup
	if path := os.Getenv(childPath); path != "" {
		db := must(sqlite.Open(path))
		defer db.Close()
		for range runs {
			all.Go(func() { must(newFiveStepAgent().In(must(db.New(t.Context()))).Run(t.Context(), "Count.")) })
		}
		all.Wait()
		return
	}
	s := newSQLiteDatabase(t)
	for range processes {
		all.Go(func() {
			if out, err := newChildCommand(t, s.address).CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
	all.Wait()
	db := s.open()
	sessions, _, err := db.Sessions(t.Context(), store.Page{})
	if len(sessions) != processes*runs {
		t.Fatal(len(sessions), err)
	}
	for _, info := range sessions {
		if result := must(newEchoAgent().In(must(db.Load(t.Context(), info.ID))).Resume(t.Context())); result.Answer != "4" {
			t.Error(result)
		}
	}
}

func TestFilePermissions(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files take the access rules of their directory")
	}
	s := newSQLiteDatabase(t)
	s.newPausedSession(s.open(), "", "")
	seen := 0
	s.requireNoError(filepath.Walk(filepath.Dir(s.address), func(path string, info fs.FileInfo, err error) error {
		if seen++; err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %s", path, info.Mode())
		}
		return err
	}))
	if seen < 6 {
		t.Errorf("saw only %d files", seen)
	}
}

func TestSecureDelete(t *testing.T) {
	s := newSQLiteDatabase(t)
	db := s.open()
	session := must(db.New(t.Context()))
	must(newEchoAgent().In(session).Run(t.Context(), strings.Repeat("swordfish ", 2000)))
	s.requireNoError(session.Delete(t.Context()))
	s.requireNoError(db.Close())
	if bytes.Contains(must(os.ReadFile(s.address)), []byte("swordfish")) {
		t.Fatal("the text is still there")
	}
}

func TestDamagedFile(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"not a database": func([]byte) []byte { return bytes.Repeat([]byte("name,price\n"), 1000) },
		"cut off":        func(b []byte) []byte { return b[:len(b)/2] },
		"pages wiped":    func(b []byte) []byte { clear(b[8192:]); return b },
		"a changed word": func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("Send it."), []byte("Sell it.")) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSQLiteDatabase(t)
			db := s.open()
			id := s.newPausedSession(db, "", "").ID
			s.requireNoError(db.Close())
			damaged := damage(must(os.ReadFile(s.address)))
			s.requireNoError(os.WriteFile(s.address, damaged, 0o600))
			db, err := s.tryOpen()
			if err == nil {
				_, err = db.Load(t.Context(), id)
				db.Close()
			}
			s.assertErrorContains(err, "errand.db is damaged", "backup", "move it away")
			if !bytes.Equal(must(os.ReadFile(s.address)), damaged) {
				t.Error("the damaged file was changed")
			}
		})
	}
}

func TestUnusablePaths(t *testing.T) {
	s := testDatabase{T: t}
	for path, expected := range map[string]string{"": "needs the path", ":memory:": "NewSession", t.TempDir(): "is a directory"} {
		_, err := sqlite.Open(path)
		s.assertErrorContains(err, expected)
	}
}
