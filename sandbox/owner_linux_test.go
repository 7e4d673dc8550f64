//go:build amd64 || arm64

package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/errand/errand/internal/sandboxtest"
)

func TestMetadataOwnerNeverChanges(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noNotify bool) {
		directory := t.TempDir()
		sandboxtest.WriteFiles(t, directory, "own", "")
		assertNoError(t, os.Symlink("/usr/lib", filepath.Join(directory, "link")))
		config, _ := newConfig(t, directory, `
import errno, os, tempfile
def print_result(function, *args, **keywords):
    try: function(*args, **keywords); print("ok", end=" ")
    except OSError as error: print(errno.errorcode[error.errno], end=" ")
user, group = os.getuid(), os.getgid()
for ids in (-1, -1), (user, group), (user + 1, -1), (-1, group + 1):
    print_result(os.chown, "own", *ids)
    print_result(os.lchown, "link", *ids)
    print_result(os.chown, "own", *ids, dir_fd=os.open(".", os.O_DIRECTORY))
    print_result(os.fchown, tempfile.mkstemp()[0], *ids)
    with tempfile.TemporaryFile() as file: print_result(os.fchown, file.fileno(), *ids)
    print()
print_result(os.chown, "missing", user, group)`)
		config.NoNotify = noNotify
		const allowed, denied = "ok ok ok ok ok \n", "EPERM EPERM EPERM EPERM EPERM \n"
		expected := allowed + allowed + denied + denied + "ENOENT"
		if noNotify {
			expected = allowed + denied + denied + denied + "EPERM"
		}
		if actual := runGuest(t, config); actual != expected {
			t.Errorf("printed %q, expected %q", actual, expected)
		}
	})
}

func TestMetadataOwnerOfAnotherUsersFile(t *testing.T) {
	path := "/usr/lib"
	if os.Getuid() == 0 {
		path = t.TempDir()
		assertNoError(t, os.Chown(path, 4321, 4321))
	}
	config, _ := newConfig(t, t.TempDir(), `
import os
try: os.chown(os.environ["TARGET"], os.getuid(), os.getgid())
except PermissionError: print("denied")`)
	config.Env = []string{"TARGET=" + path}
	if actual := runGuest(t, config); actual != "denied" {
		t.Errorf("printed %q", actual)
	}
}
