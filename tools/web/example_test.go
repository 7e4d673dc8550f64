package web_test

import (
	"fmt"

	"github.com/errand/errand"
	"github.com/errand/errand/tools/calculate"
	"github.com/errand/errand/tools/weather"
	"github.com/errand/errand/tools/web"
)

func Example() {
	w := web.New(web.Config{AllowHosts: []string{"wiki.example.com"}})
	tools := []errand.Tool{w.Search(), w.Visit(), w.Wikipedia(), weather.Tool(weather.Config{}), calculate.Tool()}

	for _, tool := range tools {
		fmt.Println(tool.Name, tool.Level)
	}
	// Output:
	// web_search read
	// visit_webpage read
	// wikipedia_search read
	// get_weather read
	// calculate compute
}
