package workspace_test

import (
	"os"
	"strings"
	"testing"
)

func TestGitignore(t *testing.T) {
	r := newFixture(t, files{
		".gitignore": "\uFEFFbuild/\r\n*.log\r\n!keep.log\r\n", "main.py": "needle", "keep.log": "", "run.log": "needle",
		"build/a": "needle", "build/deep/b": "needle", "src/.gitignore": "/gen.py", "src/gen.py": "needle", "src/sub/gen.py": "needle",
		"env/.gitignore": "*", "env/lib/c": "needle",
	})
	const note = "[Files ignored by .gitignore: 6, in build/, env/.gitignore, env/lib/, run.log, src/gen.py. An explicit path reaches them.]"
	assertEqual(t, r.mustCall("list_files", args{}), ".gitignore\nkeep.log\nmain.py\nsrc/.gitignore\nsrc/sub/gen.py\n"+note)
	assertEqual(t, r.mustCall("search_files", args{"pattern": "needle"}), "main.py:1: needle\nsrc/sub/gen.py:1: needle\n"+note)
	for path, expected := range map[string]string{
		"build": "build/a:1: needle\nbuild/deep/b:1: needle", "build/deep": "build/deep/b:1: needle", "env": "env/lib/c:1: needle",
		"run.log": "run.log:1: needle", "r*.log": "run.log:1: needle", "src/sub": "src/sub/gen.py:1: needle",
	} {
		assertEqual(t, r.mustCall("search_files", args{"pattern": "needle", "path": path}), expected)
	}
	r.code(func(c *code) {
		assertEqual(t, c.call("list_files", args{}).Warning, note)
		brief := r.Brief(c)
		if assertContains(t, brief, "- main.py", "ignored by .gitignore: 6"); strings.Contains(brief, "- build") || strings.Contains(brief, "- run.log") {
			t.Errorf("the brief lists an ignored file: %s", brief)
		}
	})
}

func TestReadLineRange(t *testing.T) {
	r := newFixture(t, files{"f": "one\r\n二\r\nthree", "large": "one\ntwo\nthree\n" + strings.Repeat(strings.Repeat("x", 1<<20-1)+"\n", 33)})
	assertEqual(t, r.mustCall("read_file", args{"path": "f", "start_line": 2, "end_line": 2}), "二\n[Lines 2 to 2 of 3.]")
	assertEqual(t, r.mustCall("read_file", args{"path": "f", "start_line": 2, "end_line": 99}), "二\nthree\n[Lines 2 to 3 of 3.]")
	assertEqual(t, r.mustCall("read_file", args{"path": "large", "start_line": 2, "end_line": 3}), "two\nthree\n[Lines 2 to 3 of 36.]")
	assertNoError(t, os.Remove(r.path("large")))
	r.assertFails("read_file", args{"path": "f", "start_line": 4}, "it has 3 lines")
	r.assertFails("read_file", args{"path": "f", "start_line": 3, "end_line": 2}, "not a range")
	r.code(func(c *code) {
		assertEqual(t, c.call("read_file", args{"path": "f", "end_line": 2}).Text, "one\n二\n")
	})
}

func TestEditShowsChangedLines(t *testing.T) {
	r := newFixture(t, files{"f": "a\r\nb = 1\r\nc\r\nd\r\n"})
	assertEqual(t, r.mustCall("edit_file", args{"path": "f", "old": "1", "new": "2\ne"}), "Edited f. The changed lines are now:\n2: b = 2\n3: e")
	assertEqual(t, r.mustCall("edit_file", args{"path": "f", "old": "e\nc\n", "new": ""}), "Edited f. Lines 3 to 4 were removed.")
}
