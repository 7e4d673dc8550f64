// Package catalog holds the prices, context windows and capabilities of hosted models.
//
// The data is derived from LiteLLM's model_prices_and_context_window.json, under the license in LICENSE.litellm.
// The first line of catalog.tsv names its version.
package catalog

//go:generate go run ./generate

import (
	_ "embed"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
)

// table has one line for each model: its provider/name, a tab, and its Entry in JSON. Only the line that is looked up is decoded.
//
//go:embed catalog.tsv
var table string

// An Entry describes one model.
type Entry struct {
	ContextWindow int  `json:"window,omitzero"` // the limit of input tokens
	Tools         bool `json:"tools,omitzero"`
	NoImages      bool `json:"no_images,omitzero"`
	AnswerSchema  bool `json:"schema,omitzero"`
	// Rates is empty if the price is unknown. The last one that applies to a request counts.
	Rates []Rate `json:"rates,omitzero"`
}

// A Rate is a price with the conditions under which it applies.
type Rate struct {
	Price       [4]float64 `json:"usd"`             // input, output, cache read and cache write, per million tokens
	AboveTokens int        `json:"above,omitzero"`  // of input
	Periods     []Period   `json:"during,omitzero"` // empty for any time
}

// A Period is a weekly range of time in UTC.
type Period struct {
	Weekdays    []time.Weekday `json:"days,omitzero"` // empty for every day
	StartMinute int            `json:"from"`
	EndMinute   int            `json:"to"` // exclusive; the range passes midnight unless it is above StartMinute
}

// Lookup returns the entry of a provider/name, or the zero Entry.
func Lookup(name string) (entry Entry) {
	if _, rest, found := strings.Cut(table, "\n"+name+"\t"); found {
		line, _, _ := strings.Cut(rest, "\n")
		_ = json.Unmarshal([]byte(line), &entry) // a test decodes every line
	}
	return entry
}

// PriceAt returns the price of a request with inputTokens at a time, or nil if it is unknown.
func (e Entry) PriceAt(at time.Time, inputTokens int) *errand.Price {
	for _, rate := range slices.Backward(e.Rates) {
		inPeriod := len(rate.Periods) == 0 || slices.ContainsFunc(rate.Periods, func(p Period) bool { return p.contains(at.UTC()) })
		if inPeriod && (rate.AboveTokens == 0 || inputTokens > rate.AboveTokens) {
			return &errand.Price{Input: rate.Price[0], Output: rate.Price[1], CacheRead: rate.Price[2], CacheWrite: rate.Price[3]}
		}
	}
	return nil
}

func (p Period) contains(at time.Time) bool {
	if len(p.Weekdays) > 0 && !slices.Contains(p.Weekdays, at.Weekday()) {
		return false
	}
	minute := at.Hour()*60 + at.Minute()
	if p.StartMinute < p.EndMinute {
		return p.StartMinute <= minute && minute < p.EndMinute
	}
	return p.StartMinute <= minute || minute < p.EndMinute
}
