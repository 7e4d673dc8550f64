package workspace_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

func TestSearchLimits(t *testing.T) {
	r := newFixture(t, files{"f": strings.Repeat("x\n", 200) + strings.Repeat("y\n", 50_000) + strings.Repeat("z\n", 100_000)})
	assertEqual(t, r.mustCall("search_files", args{"pattern": strings.Repeat("p", 1000)}), "Nothing matches.")
	r.assertFails("search_files", args{"pattern": strings.Repeat("p", 100_000)}, "1 to 1000 bytes")
	assertEqual(t, strings.HasSuffix(r.mustCall("search_files", args{"pattern": "x"}), "f:200: x"), true)
	assertContains(t, r.mustCall("search_files", args{"pattern": "y"}), "f:400: y\n[There are more matches.")
	r.code(func(c *code) {
		assertContains(t, string(c.call("search_files", args{"pattern": "y"}).Value), `"f:50200: y"]`)
		assertContains(t, c.call("search_files", args{"pattern": "z"}).Text, "limit of 50000")
	})
}

func TestLinkLimit(t *testing.T) {
	tree := files{"0": "target"}
	for i := range 80 {
		tree[fmt.Sprint(i+1)] = fmt.Sprint("-> ", i)
	}
	r := newFixture(t, tree)
	assertEqual(t, r.mustCall("read_file", args{"path": "40"}), "target")
	r.assertFails("read_file", args{"path": "80"}, "too many levels of symbolic links")
}

func TestTruncationNeverSplitsCredential(t *testing.T) {
	const credential = "hunter2-0123456789-abcdef"
	r := newFixture(t, files{"page": strings.Repeat("x", 18_990) + credential, "line": "a" + strings.Repeat("x", 225) + credential})
	for tool, arguments := range map[string]args{"read_file": {"path": "page"}, "edit_file": {"path": "line", "old": "ax", "new": "bx"}} {
		agent := &errand.Agent{Tools: r.Tools(), Secrets: []string{credential}, Model: errandtest.Script(errandtest.Call(tool, arguments), errandtest.Echo())}
		result, err := agent.In(r.session).Run(t.Context(), "Go.")
		assertNoError(t, err)
		assertContains(t, result.Answer, "x[REDACTED")
	}
}
