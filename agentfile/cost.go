package agentfile

import (
	"errors"
	"fmt"

	"github.com/errand/errand"
)

// A Price is in US dollars per million tokens. Input and Output are required, and the others default to Input.
type Price struct {
	Input      *float64 `json:"input"`
	Output     *float64 `json:"output"`
	CacheRead  float64  `json:"cache_read,omitempty"`
	CacheWrite float64  `json:"cache_write,omitempty"`
}

func (p *Price) validate() (key string, err error) {
	if p != nil && (p.Input == nil || p.Output == nil) {
		return "", errors.New("price needs both input and output, in US dollars per million tokens")
	}
	return "", nil
}

func (p *Price) toErrandPrice() *errand.Price {
	if p == nil {
		return nil
	}
	return &errand.Price{Input: *p.Input, Output: *p.Output, CacheRead: p.CacheRead, CacheWrite: p.CacheWrite}
}

// checkPrices returns an error if a model of scope has no price, and its agent or an ancestor has a cost limit.
func (scope *buildScope) checkPrices() error {
	for ancestor := scope; ancestor != nil && scope.model.unpricedName != ""; ancestor = ancestor.parent {
		if ancestor.spec.MaxCost > 0 {
			return fmt.Errorf("%w, and the catalog has none for %s: remove max_cost (--max-cost), or name the model in an agent file "+
				"with price: {input: USD, output: USD}, per million tokens", errand.ErrUnknownPrice, scope.model.unpricedName)
		}
	}
	return nil
}
