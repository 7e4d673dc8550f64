// Package pgtest starts a private PostgreSQL server for a test.
package pgtest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/errand/errand/internal/testenv"
)

// A Server listens on loopback until its test ends.
type Server struct {
	// Dir holds the data. The server's user owns it.
	Dir string

	bin       string
	port      int
	process   *exec.Cmd
	databases atomic.Int64
}

// Start starts a server from Debian's directory or from PATH. PostgreSQL is a prerequisite of the test.
func Start(t testing.TB) *Server {
	t.Helper()
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	initdb, err := exec.LookPath("initdb")
	if len(debian) > 0 { // its files are sure to be readable by the user that the server runs as
		initdb = debian[len(debian)-1]
	} else if err != nil {
		testenv.Missing(t, "PostgreSQL is not installed: initdb is not on PATH")
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	initdb, err = filepath.EvalSymlinks(initdb)
	must(err)
	s := &Server{bin: filepath.Dir(initdb)}
	s.Dir, err = os.MkdirTemp("", "errand-postgres")
	must(err)
	t.Cleanup(func() {
		s.Stop()
		os.RemoveAll(s.Dir)
	})
	must(ChownToServerUser(s.Dir))
	if out, err := s.newCommand("initdb", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	s.port = free.Addr().(*net.TCPAddr).Port
	free.Close()
	s.Run(t)
	return s
}

func (s *Server) newCommand(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, name), append(args, "-D", filepath.Join(s.Dir, "data"))...)
	cmd.Dir, cmd.SysProcAttr = s.Dir, newProcessAttributes()
	return cmd
}

// Run starts the server again after Stop, and waits until it answers.
func (s *Server) Run(t testing.TB) {
	t.Helper()
	log, err := os.Create(filepath.Join(s.Dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	s.process = s.newCommand("postgres", "-h", "127.0.0.1", "-p", strconv.Itoa(s.port), "-k", "", "-N", "300", "-B", "32MB")
	s.process.Stderr = log
	if err := s.process.Start(); err != nil {
		t.Fatal(err)
	}
	for limit := time.Now().Add(time.Minute); Exec(s.buildURL("postgres"), "SELECT 1") != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			text, _ := os.ReadFile(log.Name())
			t.Fatalf("Postgres did not start:\n%s", text)
		}
	}
}

// Stop ends the server as a crash would, with no checkpoint.
func (s *Server) Stop() {
	if s.process != nil && s.process.Process != nil {
		_ = s.process.Process.Signal(immediateShutdown)
		_ = s.process.Wait()
	}
	s.process = nil
}

// Database makes an empty database, and returns its URL.
func (s *Server) Database(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("test", s.databases.Add(1))
	if err := Exec(s.buildURL("postgres"), "CREATE DATABASE "+name); err != nil {
		t.Fatal(err)
	}
	return s.buildURL(name)
}

func (s *Server) buildURL(database string) string {
	return fmt.Sprintf("postgres://test@127.0.0.1:%d/%s?sslmode=disable", s.port, database)
}

// Exec runs statements on a connection of their own.
func Exec(url, statements string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statements)
	return err
}
