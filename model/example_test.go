package model_test

import (
	"fmt"
	"log"

	"github.com/errand/errand"
	"github.com/errand/errand/model"
)

func ExampleOpen() {
	hosted, err := model.Open("deepseek/deepseek-flash", model.Options{APIKey: "sk-example", ReasoningEffort: "low"})
	if err != nil {
		log.Fatal(err)
	}
	spare, err := model.Open("ollama/qwen3:4b-instruct")
	if err != nil {
		log.Fatal(err)
	}
	agent := &errand.Agent{Model: model.Fallback(model.Throttle(hosted, 60), spare)}

	fmt.Println(agent.Model != nil, hosted.Name(), spare.Name())
	// Output: true deepseek/deepseek-flash ollama/qwen3:4b-instruct
}
