package agentfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/errand/errand/internal/lenientjson"
)

// referencePattern matches $${, or ${NAME} with an optional :-default.
var referencePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\$\{|\$\{([\pL_][\pL\d_]*)(:-[^{}]*)?\}`)
})

// An expander replaces ${NAME} in the settings of one component, such as a model or a server. It records its first error, and
// the source of the values.
type expander struct {
	options *Options
	err     error
	// The last variable that came from each source.
	lastEnvVariable, lastDotenvVariable string
}

func newExpander(options Options) *expander { return &expander{options: new(options.withDefaults())} }

// expandText expands a setting that .env may supply.
func (e *expander) expandText(key, text string) string {
	return e.expand(key, text, true, strings.Clone)
}

// expandTrusted expands a setting that names a program or is part of a policy. It ignores .env, which may come from an
// untrusted working directory.
func (e *expander) expandTrusted(key, text string) string {
	return e.expand(key, text, false, strings.Clone)
}

// expandJSON expands within the strings of a JSON text.
func (e *expander) expandJSON(key, text string) string {
	return e.expand(key, text, true, func(value string) string {
		quoted, _ := lenientjson.Marshal(value)
		return string(quoted[1 : len(quoted)-1])
	})
}

func (e *expander) expand(key, text string, allowDotenv bool, escape func(string) string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	reference := referencePattern()
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		parts := reference.FindStringSubmatch(match)
		switch name := parts[1]; {
		case name == "":
			return "${"
		case e.options.Getenv(name) != "":
			e.lastEnvVariable = name
			return escape(e.options.Getenv(name))
		case e.options.Dotenv[name] != "" && allowDotenv:
			e.lastDotenvVariable = name
			return escape(e.options.Dotenv[name])
		case e.options.Dotenv[name] != "":
			e.recordError(fmt.Errorf("%s: %s is set only in .env, which cannot name a program, a path or a policy; set it in the environment", key, name))
		case parts[2] != "":
			return parts[2][len(":-"):]
		default:
			e.recordError(fmt.Errorf("%s: the variable %s is not set; set it, or write $${%[2]s} for the text itself", key, name))
		}
		return ""
	})
}

func (e *expander) recordError(err error) { e.err = cmp.Or(e.err, err) }

func (e *expander) expandEach(key string, items []string, expand func(key, text string) string) (expanded []string) {
	for _, item := range items {
		expanded = append(expanded, expand(key, item))
	}
	return expanded
}

// expandNames expands a list of names, whose items may each hold several.
func (e *expander) expandNames(key string, items []string) []string {
	return splitNames(e.expandEach(key, items, e.expandTrusted)...)
}

func (e *expander) expandPath(key, text string) string {
	if text == "" {
		return ""
	}
	path := e.expandTrusted(key, text)
	if hasHomePrefix(path) {
		home, err := os.UserHomeDir()
		e.recordError(err)
		path = filepath.Join(home, path[1:])
	}
	if !filepath.IsAbs(path) && strings.HasPrefix(text, "${") {
		e.recordError(fmt.Errorf("%s: %s expands to %q, which would change with the current directory; make it absolute, or write ./%[2]s", key, text, path))
	}
	path, err := filepath.Abs(path)
	e.recordError(err)
	return path
}

func (e *expander) expandCommand(key string, args []string) []string {
	args = e.expandEach(key, args, e.expandTrusted)
	for i, word := range args {
		if home, err := os.UserHomeDir(); err == nil && word != "~" && hasHomePrefix(word) {
			args[i] = filepath.Join(home, word[1:])
		}
	}
	return args
}

func (e *expander) expandHeaders(headers map[string]string) map[string]string {
	if headers == nil {
		return nil
	}
	expanded := map[string]string{}
	for name, value := range headers {
		expanded[name] = strings.TrimSpace(e.expandText("the header "+name, value))
		if strings.ContainsAny(expanded[name], "\r\n") {
			e.recordError(fmt.Errorf("the header %s holds a line break", name))
		}
	}
	return expanded
}

func (e *expander) expandObject(key string, data json.RawMessage) (object map[string]any) {
	if data == nil {
		return nil
	}
	value, err := lenientjson.Decode([]byte(e.expandJSON(key, string(data))))
	e.recordError(err)
	object, _ = value.(map[string]any)
	return object
}

// expandEnv returns a program's NAME=value pairs. A bare NAME is included if the variable is set.
func (e *expander) expandEnv(entries []string) (pairs []string) {
	for _, entry := range entries {
		name, value, given := strings.Cut(entry, "=")
		if !given {
			if e.options.Getenv(name) == "" && e.options.Dotenv[name] == "" {
				continue
			}
			value = "${" + name + "}"
		}
		pairs = append(pairs, name+"="+e.expand("env", value, !controlsProgramLoading(name), strings.Clone))
	}
	return pairs
}

// lookupProgramVariable returns a variable that a tool program requests.
func (o *Options) lookupProgramVariable(name string) string {
	if controlsProgramLoading(name) {
		return o.Getenv(name)
	}
	return o.lookupVariable(name)
}

func (o *Options) lookupVariable(name string) string { return cmp.Or(o.Getenv(name), o.Dotenv[name]) }

// controlsProgramLoading reports whether a variable determines which code a program loads, or which proxies and certificates it
// trusts.
func controlsProgramLoading(name string) bool {
	return regexp.MustCompile(`(?i)^(LD_|DYLD_|PYTHON|NODE_|NPM_|PIP_|UV_|PERL|RUBY|JAVA_|_JAVA|JDK_|DOTNET_|GIT_|XDG_|SSL_|BASH|ERRAND_)` +
		`|^(ENV|HOME|SHELL|COMSPEC|EDITOR|VISUAL|PAGER|BROWSER|PATHEXT|VIRTUAL_ENV|CONDA_PREFIX|PYENV_ROOT|ZDOTDIR|CLASSPATH|PATH|GCONV_PATH|GOFLAGS)$` +
		`|_PROXY$|_CA_BUNDLE$`).MatchString(name)
}

// checkDotenvDestination returns an error if a value from the process environment would be sent to a URL from .env.
func checkDotenvDestination(urlVariable string, payloadExpander *expander) error {
	if urlVariable != "" && payloadExpander.lastEnvVariable != "" {
		return fmt.Errorf("%s comes from .env and %s from the environment, which is never sent to an address from .env; set both in one place", urlVariable, payloadExpander.lastEnvVariable)
	}
	return payloadExpander.err
}
