package errand_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"os"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/model"
)

// startMockProvider points DeepSeek's variables at a scripted model, until the function that it returns is called.
func startMockProvider() (restore func()) {
	server := httptest.NewServer(errandtest.Handler(script(call("get_weather", `{"city": "Beijing"}`), echo())))
	base, key := os.Getenv("DEEPSEEK_API_BASE"), os.Getenv("DEEPSEEK_API_KEY")
	set := func(base, key string) {
		_ = os.Setenv("DEEPSEEK_API_BASE", base)
		_ = os.Setenv("DEEPSEEK_API_KEY", key)
	}
	set(server.URL, "test")
	return func() {
		set(base, key)
		server.Close()
	}
}

func Example_provider() {
	defer startMockProvider()()
	ctx := context.Background()

	type Where struct {
		City string `json:"city" jsonschema:"name of the city"`
	}
	weather := errand.Func("get_weather", "Current weather in a city.",
		func(ctx context.Context, in Where) (string, error) { return "Sunny in " + in.City, nil })

	m, err := model.Open("deepseek/deepseek-flash")
	if err != nil {
		log.Fatal(err)
	}
	agent := &errand.Agent{Model: m, Tools: []errand.Tool{weather}}
	result, err := agent.Run(ctx, "Is it a good day for a run in Beijing?")
	fmt.Println(result.Answer, err)
	// Output: Sunny in Beijing <nil>
}
