// Package testenv checks the prerequisites of tests.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Missing ends a test whose prerequisite is absent. It fails the test if the variable CI is set, and skips it otherwise.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("missing prerequisite: "+format, args...)
	}
	t.Skipf(format, args...)
}

// RequireProgram returns the path of a program on PATH, or calls [Missing].
func RequireProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s is not on PATH", name)
	}
	return path
}

// UseOldestPython sets ERRAND_PYTHON to the oldest supported interpreter until the test ends.
func UseOldestPython(t testing.TB) {
	t.Helper()
	python := os.Getenv("ERRAND_TEST_OLDEST_PYTHON")
	if python == "" {
		Missing(t, "ERRAND_TEST_OLDEST_PYTHON does not name a Python 3.9")
	}
	t.Setenv("ERRAND_PYTHON", python)
}
