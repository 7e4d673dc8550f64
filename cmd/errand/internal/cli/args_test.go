package cli

import (
	"strings"
	"testing"
)

func TestNormalizeArgs(t *testing.T) {
	for line, expected := range map[string]string{
		"a task|--tools|x|y":                       "--tools=x,y|--|a task",
		"--tools|web_search|a task":                "--tools=web_search|--|a task",
		"--tools|say hello":                        "--tools=|--|say hello",
		"--tools|web_search|武汉天气":                  "--tools=web_search|--|武汉天气",
		"--tools|web_search|what?|--json":          "--tools=web_search|--json=true|--|what?",
		"--tools|web_search visit_webpage":         "--tools=web_search visit_webpage|--",
		"--tools|owner/name|https://a.b/c?d=e":     "--tools=owner/name,https://a.b/c?d=e|--",
		"--tools=calculate|hello":                  "--tools=calculate|--|hello",
		"--tools|calculate|--|hello":               "--tools=calculate|--|hello",
		"--tools|calculate|chat":                   "chat|--tools=calculate|--",
		"--imports|pandas numpy":                   "--imports=pandas numpy|--",
		"--imports|pandas|say hello":               "--imports=pandas|--|say hello",
		"--imports|*|pkg.*|--tools|--|x":           "--imports=*,pkg.*|--tools=|--|x",
		"--t|a|--i|b|--v|2|--model-t=T|--p|q|x":    "--tools=a|--imports=b|--verbosity-level=2|--model-type=T|--provider=q|--|x",
		"--max_steps|3|-ma/b|-cw|dir|x":            "--max-steps=3|--model=a/b|--continue=true|--workspace=dir|--|x",
		"-model|a/b|chat":                          "chat|--model=a/b|--",
		"-5 squared":                               "--|-5 squared",
		"--instructions|- be brief|x":              "--instructions=- be brief|--|x",
		"--|chat":                                  "--|chat",
		"deny|id|--rea|too late":                   "deny|--reason=too late|--|id",
		"resume|id|--allow|send_email|do it again": "resume|--allow=send_email|--|id|do it again",
		"--api|x":              "--api could be --api-base or --api-key",
		"--api-kye=secret":     "there is no flag --api-kye; did you mean --api-key?",
		"-m|--json":            "--model needs a value: --model PROVIDER/NAME",
		"sessions|--tools|a|b": "sessions has no flag --tools; see errand sessions --help",
	} {
		a := new(app)
		args, err := a.normalizeArgs(a.rootCommand(), strings.Split(line, "|"))
		got := strings.ReplaceAll(strings.Join(args, "|"), listSeparator, ",")
		if err != nil {
			got = err.Error()
		}
		if got != expected {
			t.Errorf("%s\n got %s\nwant %s", line, got, expected)
		}
	}
}
