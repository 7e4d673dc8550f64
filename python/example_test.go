package python_test

import (
	"context"
	"fmt"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/python"
)

func ExampleCode() {
	model := errandtest.Script(errandtest.Code(`final_answer(sum(price(p) for p in ["laptop", "earphones"]) * 0.9)`))

	type Item struct {
		Product string `json:"product"`
	}
	price := errand.Func("price", "The price of a product.", func(_ context.Context, in Item) (int, error) {
		return map[string]int{"laptop": 18999, "earphones": 1899}[in.Product], nil
	})

	agent := &errand.Agent{Model: model, Style: &python.Code{}, Tools: []errand.Tool{price}}
	result, err := agent.Run(context.Background(), "What do a laptop and earphones cost, with 10% off?")
	fmt.Println(result.Answer, err)
	// Output: 18808.2 <nil>
}
