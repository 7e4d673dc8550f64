//go:build darwin || (linux && (amd64 || arm64))

package sandbox_test

import (
	"context"
	"os"
	"testing"

	"github.com/errand/errand/internal/pyruntime"
	"github.com/errand/errand/internal/sandboxtest"
	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/sandbox"
)

// TestMain is in the external test package, which alone can import the launcher.
func TestMain(m *testing.M) {
	findPython := func(t testing.TB) *pyruntime.Interpreter {
		python, err := pyruntime.Find(context.Background(), os.Getenv("ERRAND_TEST_PYTHON"))
		if err != nil {
			testenv.Missing(t, "%v", err)
		}
		return python
	}
	sandbox.FindTestPython = func(t testing.TB) string { return findPython(t).Executable }
	sandbox.StartWithLauncher = func(ctx context.Context, t testing.TB, config sandbox.Config) (*sandbox.Process, error) {
		if config.Argv[0] != "python" {
			return findPython(t).Exec(ctx, config)
		}
		return findPython(t).Start(ctx, pyruntime.Program{Source: config.Argv[2]}, config)
	}
	sandboxtest.RunTests(m)
}
