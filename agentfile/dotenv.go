package agentfile

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/pathutil"
	"github.com/errand/errand/model"
	"github.com/errand/errand/tools/space"
)

const modelVariable = "ERRAND_MODEL"

// toolDestinationVariables lists, by built-in tool, the variables that choose the service that it sends text to.
var toolDestinationVariables = map[string][]string{
	"web_search":  {"SEARXNG_URL", "SERPER_API_KEY", "BRAVE_API_KEY", "TAVILY_API_KEY"},
	"get_weather": {"OPEN_METEO_URL"},
}

// ListUntrustedVariables returns the variables of options.Dotenv, read from the .env in dotenvDir, that would choose a model, a service or
// an address for the agent, or that would reach its settings or programs. Ask before using a .env that has any, since it may be someone else's.
//
// It omits the key of a provider that the user has named, what a file within dotenvDir, which the user has also named, asks for,
// and the model and keys in a .env that the user evidently wrote.
func (s *Spec) ListUntrustedVariables(options Options, dotenvDir string) []string {
	options = options.withDefaults()
	dotenvDir, err := filepath.Abs(dotenvDir)
	names := s.listSensitiveVariables(options, dotenvDir)
	if len(names) == 0 || err != nil {
		return names
	}
	selfTrusted := listSelfTrusted(pathutil.Resolve(dotenvDir), options.Getenv)
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(selfTrusted, name) })
}

func (s *Spec) listSensitiveVariables(options Options, dotenvDir string) []string {
	if len(options.Dotenv) == 0 {
		return nil
	}
	audit := dotenvAudit{builder: &builder{options: options}, dir: dotenvDir}
	audit.addReferences(s)
	audit.addAgent(s, s)
	names := slices.DeleteFunc(audit.names, func(name string) bool { return options.Dotenv[name] == "" || options.Getenv(name) != "" })
	slices.Sort(names)
	return slices.Compact(names)
}

// A dotenvAudit collects the sensitive variables that an agent would read.
type dotenvAudit struct {
	*builder
	dir   string
	names []string
}

// isBesideDotenv reports whether path is within the directory of the .env, unless that is shared between users as /tmp is.
func (a *dotenvAudit) isBesideDotenv(path string) bool {
	info, err := os.Stat(a.dir)
	return path != "" && err == nil && info.Mode()&os.ModeSticky == 0 && pathutil.IsWithin(pathutil.Resolve(path), pathutil.Resolve(a.dir))
}

func (a *dotenvAudit) addReferences(top *Spec) {
	own := plainSpec(*top)
	own.Agents = nil
	data, _ := lenientjson.Marshal(own) // a Spec always marshals
	for _, match := range referencePattern().FindAllStringSubmatch(string(data), -1) {
		// With a default, the file does not depend on .env, so the user may not expect it to apply.
		if !a.isBesideDotenv(top.File) || match[2] != "" && isModelVariable(match[1]) {
			a.names = append(a.names, match[1])
		}
	}
	for _, sub := range top.Agents {
		sub.File = top.File
		a.addReferences(&sub)
	}
}

func isModelVariable(name string) bool {
	return name == modelVariable || slices.ContainsFunc(model.Providers(), func(p model.Provider) bool { return slices.Contains(p.BaseVars, name) })
}

func (a *dotenvAudit) addAgent(top, spec *Spec) {
	if a.options.Model == nil {
		a.addModels(top, spec)
	}
	entries := slices.Concat(spec.Tools, spec.MCP)
	if spec == top && spec.Tools == nil && !spec.hasPrivateData() {
		entries = Named("web_search")
	}
	if spec.Notify != nil {
		entries = append(entries, Tool{Env: spec.Notify.Env})
	}
	for _, entry := range entries {
		if !a.isBesideDotenv(top.File) {
			a.names = append(a.names, entry.Env...) // NAME=value matches no variable
		}
		name := a.newExpander().expandTrusted("", entry.Name) // Build reports the errors
		if path := a.newExpander().expandPath("", entry.Name); isPythonFile(name) && !a.isBesideDotenv(path) && !a.isBesideDotenv(top.File) {
			source, _ := readLimitedFile(path)
			for variable := range a.options.Dotenv {
				if source == nil || strings.Contains(string(source), variable) {
					a.names = append(a.names, variable)
				}
			}
		}
		for _, name := range splitNames(name) {
			if a.names = append(a.names, toolDestinationVariables[name]...); !isPythonFile(name) && space.IsRef(name) {
				a.names = append(a.names, "HF_ENDPOINT")
			}
		}
	}
	for i := range spec.Agents {
		a.addAgent(top, &spec.Agents[i])
	}
}

func (a *dotenvAudit) addModels(top, spec *Spec) {
	name, _ := a.modelName(spec) // Build reports the error
	if name == "" && spec == top {
		name = a.addDefaultModel(spec)
	}
	e := a.newExpander()
	for i, name := range append([]string{name}, e.expandEach("", spec.FallbackModels, e.expandText)...) {
		// A local model's variables locate the hub, which api_base does not replace.
		if provider := model.ProviderOf(name); i > 0 || e.expandText("", spec.APIBase) == "" || provider.Name == "local" {
			a.addUnlessInEnvironment(provider.BaseVars)
		}
	}
}

// addDefaultModel follows [model.Default], and returns a name with the provider that it would choose.
func (a *dotenvAudit) addDefaultModel(spec *Spec) string {
	a.names = append(a.names, modelVariable)
	if name := a.options.lookupVariable(modelVariable); strings.TrimSpace(name) != "" {
		return name
	}
	ctx, cancel := context.WithCancel(context.Background())
	cancel() // so Default does not contact Ollama
	options, _ := a.modelOptions(modelSettings{}.withOverrides(spec))
	name, _, _ := model.Default(ctx, options)
	provider := model.ProviderOf(cmp.Or(name, model.SuggestedModel))
	if name != "" && !slices.ContainsFunc(provider.BaseVars, a.isInEnvironment) {
		a.addUnlessInEnvironment(provider.KeyVars)
	}
	return cmp.Or(name, model.SuggestedModel)
}

func (a *dotenvAudit) isInEnvironment(name string) bool {
	return strings.TrimSpace(a.options.Getenv(name)) != ""
}

// addUnlessInEnvironment adds the alternative names of one setting, unless the process environment has one of them.
func (a *dotenvAudit) addUnlessInEnvironment(names []string) {
	if !slices.ContainsFunc(names, a.isInEnvironment) {
		a.names = append(a.names, names...)
	}
}
