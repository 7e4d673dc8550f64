package shell

import (
	"testing"

	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/python"
	"github.com/errand/errand/tools/workspace"
)

// newArchiveFixture has an archive whose executable file d/run belongs to another user.
func newArchiveFixture(t *testing.T) *fixture {
	f := newFixture(t, "d/run", "old\n")
	f.runUnconfined("chmod 755 d/run; tar cf d.tar --owner=4321 --group=4321 d; rm -r d")
	return f
}

func TestProgramsThatSetOwners(t *testing.T) {
	f := newArchiveFixture(t)
	assertEqual(t, f.run(`set -e; tar xf d.tar; cp -a d copy; sed -i s/old/new/ copy/run; install -o $(id -u) copy/run installed
		cp -a installed $TMPDIR; mv $TMPDIR/installed moved; chown -R $(id -u):$(id -g) .; stat -c %a d/run copy/run moved; cat moved`),
		"Exit code 0\n755\n755\n755\nnew")
	assertEqual(t, f.run("LC_ALL=C chown 4321 moved"), "Exit code 1\nchown: changing ownership of 'moved': Operation not permitted")
}

func TestPythonModulesThatSetOwners(t *testing.T) {
	f := newArchiveFixture(t)
	f.agent.Style = &python.Code{Interpreter: f.shell.Interpreter, Workspace: f.shell.Workspace.(*workspace.Workspace)}
	f.agent.Model = errandtest.Script(errandtest.Code(`
import os, shutil, sqlite3, tarfile
for name in "data", "fully_trusted":
    tarfile.open("d.tar").extractall(name, **{"filter": name} if hasattr(tarfile, "data_filter") else {})
shutil.copytree("fully_trusted", "copy")
db = sqlite3.connect("a.db")
db.executescript("create table t(n); insert into t values (1); pragma journal_mode = wal; insert into t values (2)")
final_answer([oct(os.stat(name + "/d/run").st_mode) for name in ("data", "copy")] + [db.execute("select sum(n) from t").fetchone()[0]])`))
	result, err := f.agent.In(f.session).Run(t.Context(), "Extract the archive.")
	f.assertNoError(err)
	assertEqual(t, result.Answer, `["0o100755","0o100755",3]`)
}
