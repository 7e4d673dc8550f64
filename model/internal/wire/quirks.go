package wire

import (
	"net/http"

	"github.com/errand/errand"
	"github.com/errand/errand/model/provider"
)

// Quirks is a set of ways in which a server differs from its protocol's usual form.
type Quirks uint32

// The quirks that any protocol may meet. A protocol numbers its own from FirstOwnQuirk.
const (
	NoTools Quirks = 1 << iota
	NoTemperature
	NoEffort
	NoImages
	ShortIDs // call ids are nine letters or digits
	// StaleReasoning drops the reasoning that is now in the history, from this conversation alone.
	StaleReasoning
	FirstOwnQuirk
)

// Has reports whether q includes quirk.
func (q Quirks) Has(quirk Quirks) bool { return q&quirk != 0 }

// A Rule matches an API error that a Quirk avoids.
type Rule struct {
	Quirk Quirks
	// Match is given the quirks that the refused request was written with.
	Match  func(f *APIError, q Quirks) bool
	Notice string // for a change that the user would want to know of
	Once   bool   // for this request alone; otherwise the model remembers

	apply func() // changes the state of one conversation, in place of a Quirk
}

// MatchUnsupported returns a Rule.Match for an error that rejects any of the named parameters as unsupported.
// A value that is out of range is the user's to correct, and does not match.
func MatchUnsupported(names ...string) func(*APIError, Quirks) bool {
	return func(f *APIError, _ Quirks) bool {
		return f.Contains(names...) && f.Contains("unsupported", "not support", "n't support", "not allowed", "not permitted",
			"unknown", "unrecognized", "unexpected", "extra_forbidden", "deprecated", "not available", "not enabled",
			"only 1 is allowed", "may only be")
	}
}

// MatchAny returns a Rule.Match for any of the phrases.
func MatchAny(phrases ...string) func(*APIError, Quirks) bool {
	return func(f *APIError, _ Quirks) bool { return f.Contains(phrases...) }
}

// SettingRules give up the user's temperature or reasoning effort when a server refuses it.
func SettingRules(cfg provider.Config, effortNames ...string) []Rule {
	var rules []Rule
	if cfg.Temperature != nil {
		rules = append(rules, Rule{Quirk: NoTemperature, Match: MatchUnsupported("temperature"),
			Notice: "refuses the temperature; going on without it"})
	}
	if cfg.ReasoningEffort != "" {
		rules = append(rules, Rule{Quirk: NoEffort, Match: MatchUnsupported(effortNames...),
			Notice: "refuses the reasoning effort; going on without it"})
	}
	return rules
}

// allowsRules reports whether another form of the request may succeed. An exception in a chat template has status 500.
func (f *APIError) allowsRules() bool {
	return f.kind == kindRejected || f.kind == kindNoTools || f.kind == kindNotFound ||
		f.Status == http.StatusInternalServerError && f.kind != kindSafetyStop
}

// findRule finds a change that has not been tried and may get the request accepted.
func (c *Client) findRule(f *APIError, cache *requestCache, req *errand.Request, q Quirks) *Rule {
	if rule := cache.findImageRule(f, req.Messages, q); rule != nil && f.kind != kindSafetyStop {
		return rule
	}
	if !f.allowsRules() {
		return nil
	}
	// Servers reject a schema in too many wordings to list. Those that name it come before the protocol's rules, and the others after.
	var dropSchema *Rule
	if cache.schemaSent {
		dropSchema = &Rule{apply: func() { cache.schemaRejected, cache.head = true, nil }}
		if f.Contains("schema", "format") {
			return dropSchema
		}
	}
	for i, rule := range c.protocol.Rules {
		if !q.Has(rule.Quirk) && rule.Match(f, q) {
			return &c.protocol.Rules[i]
		}
	}
	return dropSchema
}

// applyRule prepares the next attempt and emits rule.Notice. It returns false if emit does.
func (c *Client) applyRule(rule *Rule, cache *requestCache, req *errand.Request, emit func(errand.Delta) bool) bool {
	if rule.Quirk == StaleReasoning {
		cache.dropReasoning(req.Messages)
	}
	if rule.apply != nil {
		rule.apply()
		cache.turns = nil
	}
	delta := errand.Delta{Restart: true}
	if rule.Notice != "" {
		delta.Notice = c.name + " " + rule.Notice
	}
	return emit(delta)
}

// ThinkingBudget turns a reasoning effort into tokens, for models that take only those.
func ThinkingBudget(effort string) int {
	switch effort {
	case "none":
		return 0
	case "minimal":
		return 1024
	case "low":
		return 2048
	case "medium":
		return 8192
	}
	return 24576
}
