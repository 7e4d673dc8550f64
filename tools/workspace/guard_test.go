//go:build unix

package workspace_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

const secretText = "hush-hush"

// assertInaccessible tries every way to read or change a name, and expects each refused with nothing changed or shown.
func (r *fixture) assertInaccessible(t *testing.T, name, substring string) {
	t.Helper()
	before, lastSeq := r.snapshot(), r.lastSeq()
	r.assertFails("read_file", args{"path": name}, substring)
	r.assertFails("create_file", args{"path": name, "content": "x"}, substring)
	r.assertFails("edit_file", args{"path": name, "old": "-", "new": "x"}, substring)
	r.code(func(c *code) {
		for _, flag := range []int{os.O_RDONLY, os.O_RDWR, overwrite} {
			if _, err := r.FS().NewAccess().Open(c, name, flag, 0o600); !errors.Is(err, syscall.EACCES) {
				t.Errorf("opening %s with %#x: %v", name, flag, err)
			}
		}
	})
	assertContains(t, r.readAsOf(name, 0), substring)
	r.assertTree(before)
	for _, event := range r.session.Events(lastSeq) {
		if event.Output != nil && strings.Contains(event.Output.String(), secretText) || r.hasCopy(secretText) {
			t.Errorf("%s leaked", name)
		}
	}
}

// assertImmovable expects a name to be safe from deleting and renaming too. That does not hold of a link, which is only a name.
func (r *fixture) assertImmovable(t *testing.T, name, substring string) {
	t.Helper()
	before := r.snapshot()
	r.assertInaccessible(t, name, substring)
	r.assertFails("delete_file", args{"path": name}, substring)
	r.assertFails("rename_file", args{"path": name, "new_path": "plain"}, substring)
	r.code(func(c *code) {
		if err := r.FS().NewAccess().Rename(c, "ok", name, true); !errors.Is(err, syscall.EACCES) {
			t.Errorf("replacing %s: %v", name, err)
		}
	})
	r.assertTree(before)
}

func TestPathsOutsideWorkspace(t *testing.T) {
	r := newFixture(t, files{"../out": secretText, "../test2/f": secretText, "ok": "fine", "d/in": "-> ../ok", "up": "-> ..", "d/far": "-> ../../out", "dangling": "-> ../new"})
	r.writeFiles(files{"abs": "-> " + filepath.Join(r.parentDirectory, "out"), "home": "-> " + r.path("ok"), "loop": "-> loop"})
	for _, name := range []string{"../out", "d/../../out", "../test2/f", r.Dir + "2/f", r.Dir + "/../out", "up/out", "up/new", "~/out"} {
		r.assertImmovable(t, name, "outside the workspace")
		if r.Check(r.session, name) == nil {
			t.Errorf("Check passed %s", name)
		}
	}
	for _, link := range []string{"d/far", "abs", "dangling"} {
		r.assertInaccessible(t, link, "outside the workspace")
	}
	for _, name := range []string{"./d/../ok", "d/in", "home", r.path("ok")} {
		assertEqual(t, r.mustCall("read_file", args{"path": name}), "fine")
	}
	assertNoError(t, r.Check(r.session, "not/there"))
	r.assertFails("read_file", args{"path": "loop"}, "symbolic links")
	r.assertFails("list_files", args{"path": "up"}, "outside")
	assertEqual(t, r.mustCall("list_files", args{}), "d/in\nhome\nok")
}

func TestSymlinkedWorkspace(t *testing.T) {
	r := newFixture(t, files{"ok": "fine", "../alias": "-> test"})
	actual := r.path("ok")
	r.Dir = filepath.Join(r.parentDirectory, "alias")
	for _, name := range []string{actual, r.path("ok")} {
		assertEqual(t, r.mustCall("read_file", args{"path": name}), "fine")
	}
}

func TestSecrets(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	secret := []string{
		".env", "a/b/.ENV", ".env.local", "prod.env", ".Git/config", "a/.ssh/known_hosts", "id_ed25519", "tls/site.PEM",
		".aws/credentials", ".config/gcloud/adc.json", ".netrc", "state/errand.db", "a/.env. ", "a/.env::$DATA", "a/.g\u200cit/x", "a/.ſsh/x",
		".env~", ".env - 副本", ".env copy", "#.env#", "Copy of .netrc", "prod.env.bak", "site.pem.1", ".npmrc~", ".ssh.old/config", ".site.key.swp",
		"secrets.yaml", "secrets - 副本 (2).yaml", "conf/credentials.json", "credentials (1).json", "credentials.json.bak",
	}
	r := newFixture(t, files{"ok": "fine", ".env.example": "K=", "id_ed25519.pub": "", ".config/app": "", "state2/f": "", ".gitignore": "", "secrets.example.yaml": "", "secrets.py": ""})
	r.Hidden = []string{r.path("state")}
	for _, name := range secret {
		r.writeFiles(files{name: secretText})
	}
	r.writeFiles(files{"link": "-> .env", "gitdir": "-> .Git", "a/db": "-> ../state/errand.db"})
	assertEqual(t, r.mustCall("list_files", args{"path": "*"}), ".config/app\n.env.example\n.gitignore\nid_ed25519.pub\nok\nsecrets.example.yaml\nsecrets.py\nstate2/f")

	r.writeFiles(files{"deploy": "-----BEGIN OPENSSH PRIVATE KEY-----\n" + secretText, "sa.json": `{"type": "x", "private_key": "-----BEGIN PRIVATE KEY-----\n` + secretText + `"}`})
	assertNoError(t, os.WriteFile(filepath.Join(home, ".pgpass"), []byte(secretText), 0o600))
	for name, original := range map[string]string{"hard": r.path(".env"), "hard-git": r.path(".Git/config"), "hard-home": filepath.Join(home, ".pgpass")} {
		assertNoError(t, os.Link(original, r.path(name)))
		secret = append(secret, name)
	}
	for _, name := range append(secret, "deploy", "sa.json", "gitdir/config", "STATE/errand.db", "new/.env", ".Git/../.env") {
		if r.Check(r.session, name) == nil {
			t.Errorf("Check passed %s", name)
		}
		r.assertImmovable(t, name, "secret")
	}
	r.assertInaccessible(t, "link", "secret")
	r.assertInaccessible(t, "a/db", "secret")
	assertEqual(t, r.mustCall("search_files", args{"pattern": "hush"}), "Nothing matches.")
	r.assertFails("read_file", args{"path": ".en"}, "list_files shows")

	assertNoError(t, os.Link(r.path("prod.env"), r.path("later")))
	r.assertImmovable(t, "later", "secret")
}

func TestMoveDirectoryWithSecret(t *testing.T) {
	r := newFixture(t, files{".config/gh/hosts.yml": secretText, "p/q/.env": secretText, "var/state/db": secretText, "plain/gh/hosts.yml": "", "other/state/db": "", "conf/prod": secretText, ".env": "-> conf/prod"})
	r.Hidden = []string{r.path("var/state"), r.path("later/state")}
	before := r.snapshot()
	for from, to := range map[string]string{".config": "x", "p": "x", "var": "x", "plain": "p/.config", "other": "later", "conf": "x"} {
		r.assertFails("rename_file", args{"path": from, "new_path": to}, "secret")
	}
	r.assertFails("read_file", args{"path": "conf/prod"}, "secret")
	r.assertTree(before)
}

func TestSecretLinkTargets(t *testing.T) {
	r := newFixture(t, files{
		"ok": "fine", "sub/.env": "-> x", "sub/x": secretText, "a/b/.aws": "-> ../../cloud", "cloud/keys": secretText,
		"a/.ssh/config": "-> ../../hop", "hop": "-> conf/ssh", "conf/ssh": secretText,
		"odd/.env": "-> ..", ".git/hooks/pre-commit": "-> ../../ok",
	})
	for _, name := range []string{"sub/x", "cloud/keys", "hop", "conf/ssh"} {
		r.assertImmovable(t, name, "secret")
	}
	r.assertFails("rename_file", args{"path": "conf", "new_path": "plain"}, "secret")
	assertEqual(t, r.mustCall("search_files", args{"pattern": "hush"}), "Nothing matches.")
	assertEqual(t, r.mustCall("read_file", args{"path": "ok"}), "fine")

	r.writeFiles(files{"later/.env": "-> y", "later/y": secretText})
	r.assertImmovable(t, "later/y", "secret")
}

func TestWorkspaceWithinSecrets(t *testing.T) {
	r := newFixture(t, files{".ssh/config": secretText, "state/db": secretText})
	base := r.Dir
	r.Hidden = []string{r.path("state")}
	for _, dir := range []string{".ssh", "state"} {
		r.Dir = filepath.Join(base, dir)
		r.assertFails("list_files", args{}, "within a directory of secrets")
	}
}

func TestNamedPipes(t *testing.T) {
	r := newFixture(t, files{"ok": "fine"})
	assertNoError(t, syscall.Mkfifo(r.path("pipe.csv"), 0o644))
	r.assertImmovable(t, "pipe.csv", "pipe, a socket or a device")
	r.assertFails("read_file", args{"path": "pipe.csv/x"}, "not a directory")
	r.assertFails("create_file", args{"path": "pipe.csv/x", "content": ""}, "not a directory")
	assertEqual(t, r.mustCall("search_files", args{"pattern": "i"}), "ok:1: fine")
}

func TestGuardedPathApproval(t *testing.T) {
	r := newFixture(t, files{
		"conf/agent.yaml": "", "conf/notes": "", "tools/send.py": "", "tools2/x": "", "alias": "-> conf/agent.yaml", "bin": "-> tools",
		"venv/bin/python": "-> ../../py/current", "py/current": "-> real", "py/real": "", "py/other": "",
	})
	r.Guarded = []string{r.path("conf/agent.yaml"), r.path("tools"), r.path("venv/bin/python"), r.path("not/yet")}
	r.code(func(c *code) {
		for _, name := range []string{"conf/agent.yaml", "CONF/Agent.YAML", "tools/new.py", "alias", "bin", "bin/new.py", "venv/bin/python", "py/current", "py/real", "not/yet"} {
			assertContains(t, r.FS().FindApprovalReason(c, name), "outside the sandbox")
			assertContains(t, r.FS().FindApprovalReason(c, name, "free"), "outside the sandbox")
			assertContains(t, r.FS().FindApprovalReason(c, "conf/notes", name), "outside the sandbox")
		}
		// os.makedirs tries to make a directory that is there already.
		for _, name := range []string{"conf", "venv", "tools"} {
			assertEqual(t, r.FS().FindApprovalReason(c, name), "")
			assertContains(t, r.FS().FindApprovalReason(c, name, "free"), "outside the sandbox")
			assertContains(t, r.FS().FindApprovalReason(c, "py", name), "outside the sandbox")
		}
		for _, name := range []string{"conf/notes", "tools2/x", "py/other", "new", "../out"} {
			assertEqual(t, r.FS().FindApprovalReason(c, name), "")
		}
	})
	_, err := r.run(r.Tools(), errandtest.Call("create_file", args{"path": "tools/send.py", "content": "new"}))
	if !errors.Is(err, errand.ErrPaused) || r.readFile("tools/send.py") != "" {
		t.Fatalf("the change did not wait: %v", err)
	}
	assertNoError(t, r.session.Approve(t.Context(), r.session.Pending()[0].Place, "test"))
	_, err = (&errand.Agent{Model: errandtest.Always(errandtest.Say("done")), Tools: r.Tools()}).In(r.session).Resume(t.Context())
	assertNoError(t, err)
	assertEqual(t, r.readFile("tools/send.py"), "new")
}

func TestUndoLimitApproval(t *testing.T) {
	r := newFixture(t, files{"a": "123456", "b": "abcdef", "one": "x", "blind": "x"})
	r.MaxSaved = 10
	assertNoError(t, os.Link(r.path("one"), r.path("two")))
	assertNoError(t, os.Chmod(r.path("blind"), 0o200))
	r.mustCall("delete_file", args{"path": "a"})
	r.mustCall("create_file", args{"path": "new", "content": "needs no copy"})
	r.mustCall("rename_file", args{"path": "b", "new_path": "c"})
	r.code(func(c *code) {
		assertContains(t, r.FS().FindApprovalReason(c, "c"), "past their limit of 10 bytes")
		assertContains(t, r.FS().FindApprovalReason(c, "one"), "hard links")
		if os.Geteuid() != 0 {
			assertContains(t, r.FS().FindApprovalReason(c, "blind"), "cannot be undone")
		}
	})
}
