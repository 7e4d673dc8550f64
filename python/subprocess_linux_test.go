package python

import (
	"testing"
	"time"
)

func TestSubprocesses(t *testing.T) {
	for _, unconfined := range []bool{false, true} {
		f := newFixture(t)
		f.code.Unconfined = unconfined
		assertEqual(t, f.run(`import multiprocessing, os, subprocess
def square(n): return n * n
with multiprocessing.Pool(2) as pool: squares = pool.map(square, [2, 3])
print(squares, subprocess.check_output("echo a | tr a b", shell=True, text=True).strip(), os.system("exit 1"))`), "[4, 9] b 256")
	}
}

func TestSubprocessChangesAreJournaled(t *testing.T) {
	f := newFixture(t)
	f.writeFile("a", "old")
	f.writeFile(".env", "hunter2")
	f.run(`import os; os.system("cat .env > a; echo new >> a")`)
	assertEqual(t, f.readFile("a"), "new\n")
	f.undo()
	assertEqual(t, f.readFile("a"), "old")
}

func TestNoSubprocesses(t *testing.T) {
	f := newFixture(t)
	f.code.NoSubprocesses = true
	assertContains(t, f.run("import subprocess; subprocess.run('true')"), "PermissionError")
}

func TestTimeoutInterruptsSubprocess(t *testing.T) {
	f := newFixture(t)
	f.run("import os, time; kept = 1")
	f.code.Timeout = 2 * time.Second
	f.run("os.system('sleep 600'); added = 2")
	f.code.Timeout = time.Minute
	assertEqual(t, f.run("print(kept, added)"), "1 2")
}

func TestBlockWithSubprocessIsNotReplayed(t *testing.T) {
	f := newFixture(t)
	f.pause("import os\nstatus = os.system('echo once >> log')\nsend_mail('x')\nget_weather('Lima')")
	f.approveAll(true)
	assertEqual(t, f.listCalls()+" "+f.readFile("log"), "mail:x once\n")
	assertEqual(t, f.run("print(status)"), "0")
}
