package eval

import (
	"github.com/errand/errand"
	"github.com/errand/errand/internal/batch"
)

// A Result is one attempt at a task.
type Result struct {
	ID   string `json:"id"`
	Kind string `json:"kind,omitempty"`
	// Key stands for the task and the settings, so that a change of either is not answered from an old result.
	Key     batch.Key      `json:"key"`
	Solved  bool           `json:"solved"`
	Reason  string         `json:"why,omitempty"`
	Answer  string         `json:"answer"`
	Status  errand.Status  `json:"status"`
	Steps   int            `json:"steps"`
	Usage   errand.Usage   `json:"usage"`
	Seconds float64        `json:"seconds"`
	Events  []errand.Event `json:"events,omitempty"`
	// Reused reports that the result was read from the results file. It is never stored there.
	Reused bool `json:"reused,omitempty"`
}
