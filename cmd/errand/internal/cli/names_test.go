package cli

import (
	"slices"
	"testing"
)

func TestSplitNamesKeepsEndpointList(t *testing.T) {
	for token, expected := range map[string][]string{
		"pandas,numpy":                       {"pandas", "numpy"},
		"https://app.example.com#a,b":        {"https://app.example.com#a,b"},
		"calculate,o/app#a,/b web_search":    {"calculate", "o/app#a,/b", "web_search"},
		"o/app#a,b,o/other#c,tools.py,other": {"o/app#a,b", "o/other#c", "tools.py", "other"},
	} {
		if actual := splitNames(token); !slices.Equal(actual, expected) {
			t.Errorf("splitNames(%q) = %q, expected %q", token, actual, expected)
		}
	}
}
