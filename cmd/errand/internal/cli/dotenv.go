package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/errand/errand/internal/textencoding"
	"github.com/errand/errand/model"
)

const maxDotenvBytes = 256 << 10

// readDotenv reads dir/.env. Other programs use that file too, so an invalid line is an error only if it may define
// a key, a URL or the model. Any other assignment that is skipped gives a warning. No message quotes a value.
func readDotenv(dir string) (values map[string]string, warnings []string, err error) {
	path := filepath.Join(dir, ".env")
	if !isFile(path) { // a directory of that name is a Python environment
		return nil, nil, nil
	}
	data, err := readFile(path, maxDotenvBytes, "shorten it, or set "+dotenvModeVariable+"=ignore")
	if err != nil {
		return nil, nil, usageError{err}
	}
	text, _ := textencoding.Decoder{}.Decode(data) // each value is checked, so that a comment may be in another encoding
	if strings.ContainsRune(text, 0) {
		return nil, nil, usagef("%s is not UTF-8; save it in that encoding", path)
	}
	p := newDotenvParser()
	for line, rest := 1, strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)+"\n"; rest != ""; {
		statement, name, err := p.parseStatement(rest)
		if err != nil {
			message := fmt.Sprintf("%s, line %d: %s %v", path, line, name, err)
			if p.errandVariable.MatchString(name) {
				return nil, nil, usageError{errors.New(message)}
			}
			warnings = append(warnings, message+". The line is ignored.")
		}
		line, rest = line+strings.Count(statement, "\n"), rest[len(statement):]
	}
	return p.values, warnings, nil
}

// A dotenvParser follows python-dotenv, in which only ${NAME} is a reference. Unlike it, a value in single quotes is
// never expanded, NAME: value is accepted, \$ is a dollar sign, and a reference cannot read the process environment.
type dotenvParser struct {
	values                                                   map[string]string
	errandVariable, assignment, malformed, escapeOrReference *regexp.Regexp
}

func newDotenvParser() *dotenvParser {
	const name = `(?:ERRAND_MODEL|OLLAMA_HOST|HF_TOKEN|HF_ENDPOINT|[A-Z0-9_]+_(?:API_KEY|API_BASE|BASE_URL))`
	return &dotenvParser{
		values:         map[string]string{},
		errandVariable: regexp.MustCompile(`^` + name + `$`),
		assignment: regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([\w.]+)[ \t]*[=:]` +
			`(?:[ \t]*("(?:\\(?s:.)|[^"\\])*"|'(?:\\(?s:.)|[^'\\])*')[ \t]*(?:#.*)?|([ \t]*(?:[^"' \t\n].*)?))\n`),
		malformed: regexp.MustCompile(`^[^\w#]*(?:\w+ +[^\w#]*|(?i:env):)?(` + name + `)\b\s*\S` +
			`|^\s*(?:(?i:\$env:|set +"?)|(?:export +)?)([\w.]+)\s*[=＝]|^\s*(?i:setx) +(\w+)`),
		escapeOrReference: regexp.MustCompile(`\\.|\$\{([^{}:]+)(:-[^{}]*)?\}`),
	}
}

// parseStatement parses the first statement of text, which ends in a line feed. An error follows the variable's name.
func (p *dotenvParser) parseStatement(text string) (statement, name string, err error) {
	firstLine := text[:strings.IndexByte(text, '\n')+1]
	match := p.assignment.FindStringSubmatch(text)
	if match != nil && match[0] != firstLine && p.errandVariable.MatchString(match[1]) {
		match = nil // none of these has several lines, so its quote is unclosed
	}
	if match == nil {
		if names := p.malformed.FindStringSubmatch(firstLine); names != nil {
			name = cmp.Or(names[1:]...)
			err = fmt.Errorf("is not assigned; write it as %s=value, with a plain = and closed quotes", name)
		}
		return firstLine, name, err
	}
	statement, name = match[0], match[1]
	value, err := p.parseValue(match[2], match[3])
	switch {
	case err != nil:
	case !utf8.ValidString(value):
		err = errors.New("has a value that is not UTF-8; save the file in that encoding")
	case p.errandVariable.MatchString(name) && strings.ContainsAny(value, "“”‘’„«»"):
		err = errors.New("has curly quotes; use plain ones, or none")
	default:
		p.values[name] = value
	}
	return statement, name, err
}

func (p *dotenvParser) parseValue(quoted, unquoted string) (value string, err error) {
	escapes := strings.NewReplacer(`\$`, "$")
	if quoted == "" {
		unquoted, _, _ = strings.Cut(unquoted, " #")
		unquoted, _, _ = strings.Cut(unquoted, "\t#")
		value = strings.TrimSpace(unquoted)
	} else if value = quoted[1 : len(quoted)-1]; quoted[0] == '\'' {
		return strings.NewReplacer(`\\`, `\`, `\'`, "'").Replace(value), nil
	} else {
		escapes = strings.NewReplacer(`\$`, "$", `\\`, `\`, `\'`, "'", `\"`, `"`, `\a`, "\a", `\b`, "\b", `\f`, "\f", `\n`, "\n", `\r`, "\r", `\t`, "\t", `\v`, "\v")
	}
	value = p.escapeOrReference.ReplaceAllStringFunc(value, func(token string) string {
		reference := p.escapeOrReference.FindStringSubmatch(token)
		switch earlier, defined := p.values[reference[1]]; {
		case reference[1] == "":
			return escapes.Replace(token)
		case len(earlier)*strings.Count(value, "${") > maxDotenvBytes:
			err = fmt.Errorf("expands to over %s", formatByteSize(maxDotenvBytes))
		case defined:
			return earlier
		case reference[2] == "":
			err = errors.New("has a ${…} that no earlier line defines; define it, or put the value in single quotes")
		}
		return strings.TrimPrefix(reference[2], ":-")
	})
	return value, err
}

// warnIgnoredVariables warns of variables in dotenv that are in lower case, or that are read only from the process environment.
func (a *app) warnIgnoredVariables(dotenv map[string]string) {
	for _, provider := range model.Providers() {
		for _, name := range slices.Concat(provider.KeyVars, provider.BaseVars) {
			if lower := strings.ToLower(name); dotenv[lower] != "" && dotenv[name]+os.Getenv(name) == "" {
				a.warn("%s in .env is ignored; write it as %s.", lower, name)
			}
		}
	}
	for _, name := range []string{"ERRAND_DATABASE_URL", dotenvModeVariable, "ERRAND_HOME", "ERRAND_PYTHON", "ERRAND_TOKEN", "ERRAND_TOKENS"} {
		if dotenv[name] != "" && os.Getenv(name) == "" {
			a.warn("%s in .env is ignored, since that file may come with someone else's directory. Set it in the environment.", name)
		}
	}
}
