package schema

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestECMAPatternSyntax(t *testing.T) {
	for pattern, texts := range map[string][2]string{ // one that matches, and one that does not
		`^\ud83d\ude00$`: {"😀", "x"}, `^\u{1F600}\，$`: {"😀，", "😀"}, `^\p{Script=Han}+$`: {"武汉", "武a"}, `^\\u0041(?!x)`: {`\u0041`, "A"},
		`^[(?=]+(?!x)$`: {"(?=", "P"}, `(?<!a+)b`: {"cb", "aab"}, `^(?:(?!ab).)*$`: {"aacb", "aab"}, `(?=a(?!b))`: {"abac", "abab"},
		`^(?=(a+)+$)`: {"aaa", strings.Repeat("a", 100) + "b"},
	} {
		tree, err := parseECMAPattern(pattern)
		if deadline := time.Now().Add(time.Minute); err != nil || !matchECMAPattern(tree, texts[0], deadline) || matchECMAPattern(tree, texts[1], deadline) {
			t.Errorf("%s must match only the first of %q; %v", pattern, texts, err)
		}
	}
}

func TestECMAPatternAgreesWithRE2(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	generate := func(tokens string) (text string) {
		choices := strings.Split(tokens, ",")
		for range random.IntN(8) {
			text += choices[random.IntN(len(choices))]
		}
		return text
	}
	for range 2000 {
		assertAgreesWithRE2(t, generate(`a,b,汉,.,[aA],[^b],\w,\b,^,$,(a|ab),(b*),|,*,+,?,{2},(?i)`), generate("a,b,A,汉, ,\n"))
	}
}

func FuzzECMAPattern(f *testing.F) {
	f.Add(`^(a|b)*\d$`, "ab1")
	f.Fuzz(assertAgreesWithRE2)
}

func assertAgreesWithRE2(t *testing.T, pattern, text string) {
	tree, err := parseECMAPattern(pattern)
	if err != nil {
		return
	}
	got := matchECMAPattern(tree, text, time.Now().Add(time.Minute))
	if expected, err := regexp.MatchString(pattern, text); err == nil && got != expected && !strings.Contains(pattern, `\Q`) {
		t.Errorf("%s on %q: got %t", pattern, text, got)
	}
}
