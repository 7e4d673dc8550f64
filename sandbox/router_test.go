//go:build darwin || (linux && (amd64 || arm64))

package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/testenv"

	"github.com/errand/errand/internal/pathutil"
	"github.com/errand/errand/internal/sandboxtest"
)

func TestFilesOperations(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noNotify bool) {
		config, files := newConfig(t, t.TempDir(), `
import os, pathlib
os.mkdir("数据")
pathlib.Path("数据/a").write_text("一")
os.chdir("数据")
with open("a", "a") as f: f.write("二")
os.rename("a", "../b")
top = os.open("..", os.O_RDONLY)
print(open(os.open("b", os.O_RDONLY, dir_fd=top)).read(), sorted(os.listdir(top)))
os.unlink("b", dir_fd=top)
os.rmdir("数据/", dir_fd=top)`)
		config.NoNotify = noNotify
		if actual := runGuest(t, config); actual != "一二 ['b', '数据']" {
			t.Errorf("printed %q", actual)
		}
		expected := []string{"mkdir 数据", "write 数据/a", "write 数据/a", "replace 数据/a b", "read b", "unlink b", "rmdir 数据"}
		if actual := files.Calls(); !slices.Equal(actual, expected) {
			t.Errorf("Files received %q, expected %q", actual, expected)
		}
	})
}

func TestMetadata(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noNotify bool) {
		config, files := newConfig(t, t.TempDir(), `
import os, shutil, tempfile
def print_metadata(path):
    info = os.stat(path)
    print(oct(info.st_mode & 0o7777), info.st_mtime_ns, end=" ")
for path in ("a", tempfile.gettempdir() + "/a"):
    with open(path, "w") as file:
        os.fchmod(file.fileno(), 0o640)
        os.utime(file.fileno(), (1, 2.5))
    print_metadata(path)
    os.chmod(path, 0o4750)
    os.utime(path, ns=(3, 4000))
    print_metadata(shutil.copy2(path, path + ".copy"))
with tempfile.TemporaryFile() as file: os.fchmod(file.fileno(), 0o600)
try: os.utime("missing")
except FileNotFoundError: print("missing")`)
		config.NoNotify = noNotify
		if actual := runGuest(t, config); actual != strings.Repeat("0o640 2500000000 0o750 4000 ", 2)+"missing" {
			t.Errorf("printed %q", actual)
		}
		expected := []string{"write a", "chmod a", "utime a", "chmod a", "utime a", "read a", "write a.copy", "utime a.copy", "chmod a.copy"}
		if actual := files.Calls(); !slices.Equal(actual, expected) {
			t.Errorf("Files received %q, expected %q", actual, expected)
		}
	})
}

func TestStandardLibrary(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noNotify bool) {
		config, _ := newConfig(t, t.TempDir(), `
import asyncio, concurrent.futures, getpass, mimetypes, os, pathlib, shutil, ssl, tarfile, tempfile, uuid
os.makedirs("a/b", exist_ok=True)
os.makedirs("a/b", exist_ok=True)
with concurrent.futures.ThreadPoolExecutor(8) as pool:
    list(pool.map(lambda i: pathlib.Path(f"a/b/{i}").write_text(str(i)), range(40)))
shutil.copy("a/b/7", "copy")
shutil.copytree("a", "tree")
shutil.unpack_archive(shutil.make_archive("packed", "gztar", "tree"), "unpacked")
shutil.move(shutil.move("unpacked", tempfile.mkdtemp()), "back")
with tempfile.TemporaryFile(dir=".") as f: f.write(b"x")
pathlib.Path("touched").touch()
for name in ("a", "tree"): shutil.rmtree(name)
asyncio.run(asyncio.sleep(0)), getpass.getuser(), mimetypes.guess_type("a.csv"), uuid.uuid4()
for error, args in {FileNotFoundError: ["no"], FileExistsError: ["copy", "x"], IsADirectoryError: ["back"], PermissionError: [".env", "w"]}.items():
    try: open(*args)
    except error as e: assert e.filename == args[0], e
    else: print("opened", args)
print(sorted(os.listdir()), open("back/b/39").read())`)
		config.NoNotify = noNotify
		if actual := runGuest(t, config); actual != "['back', 'copy', 'packed.tar.gz', 'touched'] 39" {
			t.Errorf("printed %q", actual)
		}
	})
}

func TestDataLibraries(t *testing.T) {
	const has = `import importlib.util as u; print(all(map(u.find_spec, ["pandas", "matplotlib", "openpyxl", "pyarrow"])))`
	if runGuest(t, Config{Argv: pythonArgv(has)}) != "True" {
		testenv.Missing(t, "set ERRAND_TEST_PYTHON to a Python with pandas, matplotlib, openpyxl and pyarrow")
	}
	runInBothModes(t, func(t *testing.T, noNotify bool) {
		program := `
import logging, sys
logging.basicConfig(level=logging.INFO, stream=sys.stdout)  # matplotlib says if it scans for fonts
import matplotlib.pyplot as plt, numpy as np, pandas as pd, sqlite3
df = pd.DataFrame({"城市": ["北京", "上海"], "n": [1, 2]})
df.to_csv("a.csv", index=False); assert pd.read_csv("a.csv").equals(df)
df.to_excel("a.xlsx", index=False); assert pd.read_excel("a.xlsx").equals(df)
df.to_parquet("a.parquet"); assert pd.read_parquet("a.parquet").equals(df)
np.save("a.npy", np.eye(3)); assert np.load("a.npy", mmap_mode="r").sum() == 3
pd.Timestamp("2024-01-01", tz="Asia/Shanghai")
plt.plot([1, 2]); plt.savefig("a.png"); assert open("a.png", "rb").read(4) == b"\x89PNG"
`
		if !noNotify {
			program += `db = sqlite3.connect("a.db"); db.execute("pragma journal_mode=wal")
df.to_sql("t", db, index=False); db.close()
assert pd.read_sql("select * from t", sqlite3.connect("a.db")).equals(df)`
		}
		config, _ := newConfig(t, t.TempDir(), program)
		config.NoNotify = noNotify
		if actual := runGuest(t, config); actual != "" {
			t.Errorf("printed %q", actual)
		}
	})
}

func TestPathsThroughLinks(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noNotify bool) {
		top := t.TempDir()
		sandboxtest.WriteFiles(t, top, "real/a/b/file", "deep", "real/a/file", "middle", "real/file", "top")
		assertNoError(t, os.Symlink("real", top+"/link"))
		assertNoError(t, os.Symlink("a/b", top+"/real/short"))
		config, files := newConfig(t, top+"/link", `
import os
print(open(os.environ["LINK"] + "/file").read(), open("short/../file").read(), open("short/file").read())`)
		config.NoNotify, config.Env = noNotify, []string{"LINK=" + top + "/link"}
		if actual := runGuest(t, config); actual != "top middle deep" || !slices.Equal(files.Calls(), []string{"read file", "read a/file", "read short/file"}) {
			t.Errorf("printed %q after %q", actual, files.Calls())
		}
	})
}

func TestTempDirectoryInWorkspace(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	sandboxtest.WriteFiles(t, dir, "config/.env", "secret")
	config, files := newConfig(t, dir, `
import os, tempfile
tempfile.mkstemp()
try: os.rename("config", tempfile.gettempdir() + "/config")
except OSError: print(os.listdir("config"))`)
	if actual := runGuest(t, config); actual != "['.env']" || len(files.Calls()) > 0 {
		t.Errorf("printed %q after %q", actual, files.Calls())
	}
}

// nameChecker fails a test that asks for a name outside the workspace.
type nameChecker struct{ t *testing.T }

func (n nameChecker) check(name string) error {
	if !filepath.IsLocal(name) || name != filepath.Clean(name) || name == "." || strings.Contains(name, "\x00") {
		n.t.Errorf("Files was given %q", name)
	}
	return fs.ErrNotExist
}

func (n nameChecker) Open(name string, _ int, _ fs.FileMode) (*os.File, error) {
	return nil, n.check(name)
}
func (n nameChecker) Mkdir(name string, _ fs.FileMode) error { return n.check(name) }
func (n nameChecker) Remove(name string, _ bool) error       { return n.check(name) }
func (n nameChecker) Rename(from, to string, _ bool) error {
	return errors.Join(n.check(from), n.check(to))
}

func (n nameChecker) Chmod(name string, _ fs.FileMode) error    { return n.check(name) }
func (n nameChecker) Chtimes(name string, _, _ time.Time) error { return n.check(name) }

func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		"open|@/a||66|420|", "rename|@/a/../b|@/../c|0|0|", "mkdir|@//a/./||0|511|", "rmdir|@||0|0|", "unlink|@/loop/../a||0|0|",
		"utime|@/loop|1 2|0|0|", "chmod|@/../a||0|420|", "open|@x/a||0|0|", "open|@/a||-1|0|", "open|@/a||0|0", "", "open|@/" + strings.Repeat("a/", maxRequest) + "||0|0|",
	} {
		f.Add(seed)
	}
	root := pathutil.Resolve(f.TempDir())
	assertNoError(f, os.Symlink("loop", root+"/loop"))
	f.Fuzz(func(t *testing.T, message string) {
		w := &router{workspace: root, files: nameChecker{t}, grants: &grants{}}
		message = strings.NewReplacer("|", "\x00", "@", root).Replace(message)
		if status, _ := handleRequest(strings.NewReader(message), w.route); status == 0 {
			t.Errorf("%q succeeded though Files refuses everything", message)
		}
	})
}
