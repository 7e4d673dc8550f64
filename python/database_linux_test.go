package python

import (
	"strings"
	"testing"

	"github.com/errand/errand"
)

const (
	connectToShop = "import sqlite3\ndb = sqlite3.connect('shop.db')\n"
	sellItem      = "db.execute('update stock set n = n - 1')\n"
	readStock     = "sqlite3.connect('shop.db').execute('select n from stock').fetchone()[0]"
)

// runInJournalModes calls test with a database whose stock is 10, and with no interpreter running.
func runInJournalModes(t *testing.T, test func(t *testing.T, f *fixture)) {
	for _, mode := range []string{"delete", "persist", "wal"} {
		t.Run(mode, func(t *testing.T) {
			f := newFixture(t)
			f.run(connectToShop + "db.executescript('pragma journal_mode = " + mode + "; create table stock(n); insert into stock values (10)')\ndel db")
			f.restart()
			test(t, f)
		})
	}
}

func (f *fixture) assertStock(expected string) {
	f.Helper()
	f.agent.Policy = nil
	f.restart()
	assertContains(f.T, f.run("print('stock', "+readStock+")"), "stock "+expected+"\n")
}

func (f *fixture) countApprovals() (count int) {
	for _, event := range f.session.Events(0) {
		if event.Type == errand.EventApproval {
			count++
		}
	}
	return count
}

func TestApprovedTransactionIsAppliedOnce(t *testing.T) {
	for _, tools := range []string{"edit_file", "create_file edit_file delete_file"} {
		t.Run(tools, func(t *testing.T) {
			runInJournalModes(t, func(t *testing.T, f *fixture) {
				f.agent.Policy = errand.Rules{Ask: strings.Fields(tools)}.Policy
				f.pause(connectToShop + sellItem + "db.commit()\nprint('stock', " + readStock + ")\ndb.close()")
				assertContains(t, f.approveAll(true), "stock 9\n")
				assertEqual(t, f.countApprovals(), 1)
				f.assertStock("9")
			})
		})
	}
}

func TestReplayNeverContinuesWithOpenDatabase(t *testing.T) {
	for name, test := range map[string]struct{ beforePause, notice, stock string }{
		"idle":        {"db.execute('select * from stock').fetchall()\n", "db (Connection)", "10"},
		"uncommitted": {sellItem, "db (Connection, whose open transaction was rolled back)", "10"},
		"committed":   {sellItem + "db.commit()\n", "db (Connection)", "9"},
	} {
		t.Run(name, func(t *testing.T) {
			runInJournalModes(t, func(t *testing.T, f *fixture) {
				f.pause(connectToShop + test.beforePause + "send_mail('sold')\n" + sellItem + "db.commit()")
				assertContains(t, f.approveAll(true), "could not be continued", test.notice)
				assertEqual(t, f.listCalls(), "mail:sold")
				f.assertStock(test.stock)
			})
		})
	}
}

func TestDatabaseApprovalEndsWithBlock(t *testing.T) {
	runInJournalModes(t, func(t *testing.T, f *fixture) {
		f.agent.Policy = errand.Rules{Ask: []string{"edit_file"}}.Policy
		for _, expected := range []int{1, 2} {
			f.pause(connectToShop + sellItem + "db.commit()")
			f.approveAll(false)
			assertEqual(t, f.countApprovals(), expected)
		}
		f.assertStock("8")
	})
}

func TestNewDatabaseHasOneApproval(t *testing.T) {
	f := newFixture(t)
	f.agent.Policy = errand.Rules{Ask: []string{"create_file", "edit_file", "delete_file"}}.Policy
	f.pause(connectToShop + "db.executescript('create table stock(n); insert into stock values (10)')")
	f.approveAll(true)
	assertEqual(t, f.countApprovals(), 1)
	f.assertStock("10")
}

func TestConnectionOfReplayedBlockIsClosed(t *testing.T) {
	f := newFixture(t)
	f.run(connectToShop + "memory = sqlite3.connect(':memory:')")
	f.removeSnapshots()
	assertContains(t, f.run("print(memory.execute('select 7').fetchone())\ndb.execute('create table stock(n)')"), "(7,)", "closed database")
}

func TestReplayNeverContinuesWithMappedFile(t *testing.T) {
	f := newFixture(t)
	f.writeFile("a", "old")
	f.pause("import mmap\nfile = open('a', 'r+b')\nview = mmap.mmap(file.fileno(), 0)\nsend_mail('x')\nview[:] = b'new'")
	assertContains(t, f.approveAll(true), "could not be continued", "view (mmap)")
	assertEqual(t, f.listCalls()+f.readFile("a"), "mail:xold")
}
