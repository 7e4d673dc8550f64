package errand_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

type Where struct {
	City string `json:"city" jsonschema:"name of the city"`
	Unit string `json:"unit,omitempty" enum:"celsius,fahrenheit"`
}

var weather = errand.Func("get_weather", "Current weather in a city.",
	func(_ context.Context, in Where) (string, error) { return "Sunny in " + in.City + ".", nil })

func Example() {
	model := errandtest.Script(errandtest.Call("get_weather", `{"city": "Beijing"}`), errandtest.Echo())

	agent := &errand.Agent{Model: model, Tools: []errand.Tool{weather}}
	result, err := agent.Run(context.Background(), "Is it a good day for a run in Beijing?")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Answer)
	// Output: Sunny in Beijing.
}

func ExampleAgent_Stream() {
	model := errandtest.Script(errandtest.Call("get_weather", `{"city": "武汉"}`), errandtest.Say("Yes, go."))

	agent := &errand.Agent{Model: model, Tools: []errand.Tool{weather}}
	for event, err := range agent.Stream(context.Background(), "A good day for a run?") {
		if err != nil {
			log.Fatal(err)
		}
		switch event.Type {
		case errand.EventStarted:
			fmt.Println(event.Call.Name, string(event.Call.Args))
		case errand.EventText:
			fmt.Print(event.Text)
		}
	}
	// Output:
	// get_weather {"city":"武汉"}
	// Yes, go.
}

func ExampleRunAs() {
	model := errandtest.Script(errandtest.Say(`{"city": "Oslo", "people": "717710"}`))

	type Capital struct {
		City   string `json:"city"`
		People int    `json:"people"`
	}
	capital, _, err := errand.RunAs[Capital](context.Background(), &errand.Agent{Model: model}, "The capital of Norway?")
	fmt.Println(capital.City, capital.People, err)
	// Output: Oslo 717710 <nil>
}

func ExampleSession_Approve() {
	ctx := context.Background()
	model := errandtest.Script(errandtest.Call("cancel_order", `{"id": 17}`), errandtest.Echo())

	type Order struct {
		ID int `json:"id"`
	}
	cancel := errand.Func("cancel_order", "Cancel an order.",
		func(_ context.Context, in Order) (string, error) {
			return fmt.Sprintf("Order %d is cancelled.", in.ID), nil
		})
	cancel.Confirm = "A cancelled order cannot be restored."
	agent := &errand.Agent{Model: model, Tools: []errand.Tool{cancel}}

	session := errand.NewSession()
	result, err := agent.In(session).Run(ctx, "Cancel order 17.")
	if errors.Is(err, errand.ErrPaused) {
		request := result.Pending[0]
		fmt.Println(request.Tool, string(request.Args), request.Reason)
		if err := session.Approve(ctx, request.Place, "support"); err != nil {
			log.Fatal(err)
		}
		result, err = agent.In(session).Resume(ctx)
	}
	fmt.Println(result.Answer, err)
	// Output:
	// cancel_order {"id":17} A cancelled order cannot be restored.
	// Order 17 is cancelled. <nil>
}

func ExampleAgent_AsTool() {
	forecaster := &errand.Agent{
		Name:        "forecaster",
		Description: "Knows the weather. Give it a question.",
		Model:       errandtest.Script(errandtest.Call("get_weather", `{"city": "Lima"}`), errandtest.Echo()),
		Tools:       []errand.Tool{weather},
	}
	manager := &errand.Agent{
		Model: errandtest.Script(errandtest.Call("forecaster", `{"task": "How is Lima?"}`), errandtest.Echo()),
		Tools: []errand.Tool{forecaster.AsTool()},
	}
	result, err := manager.Run(context.Background(), "Plan my day in Lima.")
	fmt.Println(result.Answer, err)
	// Output: Sunny in Lima. <nil>
}
