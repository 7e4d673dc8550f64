package cli

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/agentfile"
)

func TestAPIKeyProviderScope(t *testing.T) {
	for _, test := range []struct {
		flags agentfile.Spec
		kept  bool
	}{
		{agentfile.Spec{}, true},
		{agentfile.Spec{Model: "deepseek/other"}, true},
		{agentfile.Spec{Model: "deepseek-flash"}, true},
		{agentfile.Spec{Model: "gpt-4o"}, false},
		{agentfile.Spec{Model: "openai/other"}, false},
		{agentfile.Spec{ModelID: "owner/name"}, false},
		{agentfile.Spec{ModelType: "LiteLLMModel", ModelID: "anthropic/other"}, false},
	} {
		spec := agentfile.Spec{Model: "deepseek/chat", APIKey: "secret"}
		if err := (&flags{Spec: test.flags}).applyTo(&spec); err != nil || (spec.APIKey != "") != test.kept {
			t.Errorf("flags %+v: key %q, error %v", test.flags, spec.APIKey, err)
		}
	}
}

func readDotenvText(t *testing.T, text string) (map[string]string, error) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, ".env"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	values, _, err := readDotenv(dir)
	return values, err
}

func TestDotenvVariants(t *testing.T) {
	wide := "\xff\xfe" + strings.Join(strings.Split("A_API_KEY=secret\r\n", ""), "\x00") + "\x00"
	for _, text := range []string{
		"A_API_KEY=secret", "\uFEFFA_API_KEY=secret\r\n", "# old\rA_API_KEY=secret\r", wide,
		"export A_API_KEY = 'secret' # mine\n", "  A_API_KEY=\"secret\"  \n\n", "A_API_KEY: secret\n",
		"# A_API_KEY=“old\nA_API_KEY=secret\n", "[section]\nBARE\nmy-name=1\n# \xbb\xe1\nA_API_KEY=secret\n",
		"OTHER=\"never closed\nA_API_KEY=\"secret\"\n",
	} {
		values, err := readDotenvText(t, text)
		if expected := map[string]string{"A_API_KEY": "secret"}; err != nil || !maps.Equal(values, expected) {
			t.Errorf("%q: got %q, %v", text, values, err)
		}
	}
	values, err := readDotenvText(t, "CERT=\"one\ntwo\"\nHOST=h\nA_BASE_URL=http://${HOST}/v1\n")
	if err != nil || values["CERT"] != "one\ntwo" || values["A_BASE_URL"] != "http://h/v1" {
		t.Errorf("got %q, %v", values, err)
	}
}

func TestDotenvErrorOmitsValue(t *testing.T) {
	for _, line := range []string{`A_API_KEY="secret`, "A_API_KEY＝secret", "A_API_KEY=“secret”", "A_API_KEY secret", "set A_API_KEY=secret",
		`$env:A_API_KEY="secret"`, "$Env:A_API_KEY = 'secret'", "setx A_API_KEY secret", "A_API_KEY=secret\xbb\xe1", "A_API_KEY=${secret}", "A_API_KEY=\"secret\nC=1\""} {
		_, err := readDotenvText(t, "B=1\n"+line+"\n")
		if err == nil || !strings.Contains(err.Error(), "line 2") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", line, err)
		}
	}
}

func TestDotenvValues(t *testing.T) {
	for text, expected := range map[string]string{
		`pa$WORD1x`: `pa$WORD1x`, `"pa$WORD1x"`: `pa$WORD1x`, `pa$B`: `pa$B`, `pa\$B`: `pa$B`, `$(date)`: `$(date)`, `a$`: `a$`,
		`${B}x`: `1x`, `${C:-2}`: `2`, `'${B}'`: `${B}`, `a#b`: `a#b`, `#a`: `#a`, ` # comment`: ``, `a b # comment`: `a b`, `a=b==`: `a=b==`,
		`C:\new\dir`: `C:\new\dir`, `"C:\Users\\"`: `C:\Users\`, `"a\n\"b\""`: "a\n\"b\"", `'it\'s'`: `it's`, `it's`: `it's`, `密码`: `密码`,
	} {
		if values, err := readDotenvText(t, "B=1\nA="+text); err != nil || values["A"] != expected {
			t.Errorf("A=%s: got %q, %v; expected %q", text, values["A"], err, expected)
		}
	}
}

func FuzzDotenvStatement(f *testing.F) {
	f.Add("export A=\"${B:-x}\\n\nb\" # c")
	parser := newDotenvParser()
	f.Fuzz(func(t *testing.T, text string) {
		if statement, _, _ := parser.parseStatement(text + "\n"); !strings.HasSuffix(statement, "\n") || !strings.HasPrefix(text+"\n", statement) {
			t.Errorf("statement %q is not a whole number of lines", statement)
		}
	})
}
