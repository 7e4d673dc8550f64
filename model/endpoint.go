package model

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A setting is a key or an address, and where it came from.
type setting struct {
	value    string
	variable string // empty if it was given as an option
	dotEnv   bool
}

func (s setting) String() string {
	if s.dotEnv {
		return s.variable + " in .env"
	}
	return s.variable
}

func (o *Options) getenv(name string) string {
	if o.Getenv == nil {
		return strings.TrimSpace(os.Getenv(name))
	}
	return strings.TrimSpace(o.Getenv(name))
}

// lookup finds the first of the variables in the real environment, or else in .env.
func (o *Options) lookup(variables ...string) setting {
	for _, name := range variables {
		if value := o.getenv(name); value != "" {
			return setting{value: value, variable: name}
		}
	}
	return o.lookupDotEnv(variables)
}

func (o *Options) lookupDotEnv(variables []string) setting {
	for _, name := range variables {
		if value := strings.TrimSpace(o.DotEnv[name]); value != "" {
			return setting{value: value, variable: name, dotEnv: true}
		}
	}
	return setting{}
}

// endpoint is an API base with its key.
type endpoint struct {
	base, key setting // base is zero for the provider's own
	keyHint   string
}

func (o *Options) lookupAPIBase(p *Provider) setting {
	if o.APIBase != "" {
		return setting{value: strings.TrimSpace(o.APIBase)}
	}
	return o.lookup(p.BaseVars...)
}

// resolveEndpoint pairs an address with a key. A .env file comes with whatever directory the user is in,
// so an address from it gets only a key from it, unless the address is the provider's own.
func (o *Options) resolveEndpoint(p *Provider) (endpoint, error) {
	a := endpoint{base: o.lookupAPIBase(p), key: setting{value: o.APIKey}}
	if a.base.value == "" && p.APIBase == "" {
		return a, fmt.Errorf("%s needs an address: set %s", p.Name, p.BaseVars[0])
	}
	own := a.base.value == "" || sameOrigin(a.base.value, p.APIBase)
	if a.key.value == "" {
		a.key = o.lookup(p.KeyVars...)
	}
	if a.key.value == "" && own && p.Name == "huggingface" {
		a.key = o.readHubToken()
	}
	untrusted := a.base.dotEnv && !own
	for name, value := range o.Headers {
		if untrusted && isCredential(name) && !o.inDotEnv(strings.TrimPrefix(value, "Bearer ")) {
			return a, fmt.Errorf("%s: %s", p.Name, formatWithheldSecret("the header "+name, a.base))
		}
	}
	if untrusted && a.key.value != "" && !o.inDotEnv(a.key.value) {
		withheld := a.key
		a.key = o.lookupDotEnv(p.KeyVars)
		a.keyHint = formatWithheldSecret(cmp.Or(withheld.variable, "the API key"), a.base)
		if withheld.variable == "" || a.key.value == "" && p.APIBase == "" {
			return a, fmt.Errorf("%s: %s", p.Name, a.keyHint)
		}
		if a.key.value == "" {
			return a, nil // the server may need none; if it does, the hint explains
		}
	}
	switch {
	case a.key.variable != "":
		a.keyHint = "check the key in " + a.key.String()
	case a.key.value != "":
		a.keyHint = "check the API key that was given"
	case p.NeedsKey && (own || p.APIBase == ""):
		return a, fmt.Errorf("%s needs an API key: set %s", p.Name, p.primaryKeyVar())
	default:
		a.keyHint = "set " + p.primaryKeyVar()
	}
	return a, nil
}

func (o *Options) inDotEnv(value string) bool {
	return slices.Contains(slices.Collect(maps.Values(o.DotEnv)), value)
}

func isCredential(header string) bool {
	return slices.ContainsFunc([]string{"auth", "key", "token", "secret", "cookie"},
		func(word string) bool { return strings.Contains(strings.ToLower(header), word) })
}

func formatWithheldSecret(secret string, base setting) string {
	return fmt.Sprintf("%s is not sent to the address in %s, because that comes from .env: "+
		"put the key in .env too, or give the address yourself", secret, base.variable)
}

func (p *Provider) primaryKeyVar() string {
	switch p.Name {
	case "huggingface":
		return "HF_TOKEN"
	case "gemini":
		return "GEMINI_API_KEY"
	}
	return p.KeyVars[0]
}

// readHubToken reads the token that `hf auth login` stores.
func (o *Options) readHubToken() setting {
	joinPath := func(dir string, names ...string) string {
		if dir == "" {
			return ""
		}
		return filepath.Join(dir, filepath.Join(names...))
	}
	path := cmp.Or(o.getenv("HF_TOKEN_PATH"), joinPath(o.getenv("HF_HOME"), "token"), joinPath(o.getenv("XDG_CACHE_HOME"), "huggingface", "token"),
		joinPath(cmp.Or(o.getenv("HOME"), o.getenv("USERPROFILE")), ".cache", "huggingface", "token"))
	token, err := os.ReadFile(path)
	if err != nil {
		return setting{}
	}
	return setting{value: strings.TrimSpace(string(token)), variable: path}
}

func sameOrigin(a, b string) bool {
	u, errA := url.Parse(a)
	v, errB := url.Parse(b)
	return errA == nil && errB == nil && u.Host != "" && u.Scheme == v.Scheme && strings.EqualFold(u.Host, v.Host)
}
