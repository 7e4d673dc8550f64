package toolname

import (
	"flag"
	"regexp"
	"testing"

	"pgregory.net/rapid"
)

func TestSafe(t *testing.T) {
	for name, expected := range map[string]string{"get-sum": "get-sum", "repo.list/all": "repo_list_all", "2fa": "tool_2fa"} {
		if actual := Safe(name); actual != expected {
			t.Errorf("Safe(%q) = %q, expected %q", name, actual, expected)
		}
	}
	if Safe("查天气") == Safe("查订单") {
		t.Error("two Chinese names became one")
	}
}

func TestClaimValidUniqueNames(t *testing.T) {
	validName := regexp.MustCompile(`^[A-Za-z_][\w-]{0,63}$`)
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	rapid.Check(t, func(t *rapid.T) {
		set, seen := Set{}, map[string]bool{}
		for _, name := range rapid.SliceOf(rapid.StringMatching(`[a_.天2-]{0,3}|x{60,70}`)).Draw(t, "names") {
			actual := set.Claim(name)
			if !validName.MatchString(actual) || seen[Key(actual)] {
				t.Fatalf("%q became %q", name, actual)
			}
			seen[Key(actual)] = true
		}
	})
}
