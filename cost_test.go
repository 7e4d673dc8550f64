package errand_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

// A pricedModel reports 1,000 input and 100 output tokens for each reply.
type pricedModel struct {
	*errandtest.Model
	price *errand.Price
}

func (m pricedModel) Describe(context.Context) (errand.ModelInfo, error) {
	return errand.ModelInfo{Price: m.price}, nil
}

func (m pricedModel) Generate(ctx context.Context, request *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
	reply, err := m.Model.Generate(ctx, request, emit)
	if err == nil {
		reply.Usage, reply.Price = errand.Usage{InputTokens: 1000, OutputTokens: 100}, m.price
	}
	return reply, err
}

var testPrice = &errand.Price{Input: 2, Output: 10} // $0.003 for each reply of a pricedModel

func TestPriceCost(t *testing.T) {
	usage := errand.Usage{InputTokens: 1000, CachedTokens: 600, CacheWriteTokens: 300, OutputTokens: 100}
	for price, expected := range map[*errand.Price]string{
		{Input: 2, Output: 10, CacheRead: 0.1, CacheWrite: 2.5}: "0.00201 $0.0020",
		{Input: 2000, Output: 10_000}:                           "3 $3.00",
		{}:                                                      "0 $0.00",
		nil:                                                     "null unknown",
	} {
		cost := price.Cost(usage)
		data, _ := json.Marshal(cost)
		var decoded errand.Cost
		if actual := fmt.Sprintf("%s %v", data, cost); actual != expected || json.Unmarshal(data, &decoded) != nil || decoded != cost {
			t.Errorf("%+v: got %s, decoded as %v, expected %s", price, actual, decoded, expected)
		}
	}
}

func newDelegatingAgent(subPrice *errand.Price, subTurn errandtest.Turn) *errand.Agent {
	sub := &errand.Agent{Name: "sub", Model: pricedModel{errandtest.Always(subTurn), subPrice}}
	return &errand.Agent{
		Model: pricedModel{errandtest.Script(errandtest.Call("sub", `{"task":"x"}`), errandtest.Say("done")), testPrice},
		Tools: []errand.Tool{sub.AsTool()},
	}
}

func TestCostOfSubAgents(t *testing.T) {
	for subPrice, expected := range map[*errand.Price]errand.Cost{testPrice: {USD: 0.009, Known: true}, {}: {USD: 0.006, Known: true}, nil: {}} {
		result, err := newDelegatingAgent(subPrice, errandtest.Say("ok")).Run(t.Context(), "task")
		if err != nil || result.Usage.Cost != expected {
			t.Errorf("got %+v and %v, expected %+v", result.Usage, err, expected)
		}
	}
}

func TestMaxCost(t *testing.T) {
	agent := newDelegatingAgent(testPrice, errandtest.Call("absent", `{}`))
	agent.MaxCost = 0.0091
	result, err := agent.Run(t.Context(), "task")
	if !errors.Is(err, errand.ErrLimit) || result.Usage.Cost.USD != 0.009 {
		t.Errorf("got %+v and %v", result.Usage, err)
	}
}

func TestMaxCostUnknownPrice(t *testing.T) {
	model := errandtest.Always(errandtest.Say("ok"))
	_, err := (&errand.Agent{Model: model, MaxCost: 1}).Run(t.Context(), "task")
	if !errors.Is(err, errand.ErrUnknownPrice) || len(model.Requests()) != 0 {
		t.Errorf("got %v after %d requests", err, len(model.Requests()))
	}
}

// A failingModel streams text, and then fails.
type failingModel struct {
	pricedModel
	text  string
	reply *errand.Reply
	err   error
}

func (m failingModel) Generate(_ context.Context, _ *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
	emit(errand.Delta{Text: "an attempt that is retried"})
	emit(errand.Delta{Restart: true, Text: m.text})
	return m.reply, m.err
}

func TestUsageOfFailedRequest(t *testing.T) {
	text, counted := strings.Repeat("ab ", 100), &errand.Reply{Usage: errand.Usage{InputTokens: 1000, OutputTokens: 100}}
	for name, test := range map[string]struct {
		model    failingModel
		expected errand.Usage
	}{
		"no output":   {failingModel{err: errors.New("refused")}, errand.Usage{}},
		"interrupted": {failingModel{text: text, err: context.Canceled}, errand.Usage{InputTokens: 6, OutputTokens: 100, Cost: errand.Cost{USD: 0.001012, Known: true}, Estimated: true}},
		"counted":     {failingModel{reply: counted, err: errand.ErrSafetyStop}, errand.Usage{InputTokens: 1000, OutputTokens: 100, Cost: errand.Cost{USD: 0.003, Known: true}}},
	} {
		test.model.price = testPrice
		result, err := (&errand.Agent{Model: test.model}).Run(t.Context(), "task")
		if !errors.Is(err, test.model.err) || result.Usage != test.expected || result.RunUsage != test.expected {
			t.Errorf("%s: got %+v and %v, expected %+v", name, result.Usage, err, test.expected)
		}
	}
}

func TestSafetyStopInSubAgent(t *testing.T) {
	agent := newDelegatingAgent(nil, errandtest.Fail(errand.ErrSafetyStop))
	result, err := agent.Run(t.Context(), "task")
	if count := len(agent.Model.(pricedModel).Requests()); !errors.Is(err, errand.ErrSafetyStop) || result.Status != errand.StatusFailed || count != 1 {
		t.Errorf("got %s and %v after %d requests", result.Status, err, count)
	}
}
