// Keynames prints the variables whose being set is enough for Errand to choose a model.
package main

import (
	"fmt"
	"strings"

	"github.com/errand/errand/model"
)

func main() {
	for _, p := range model.Providers() {
		if p.DefaultModel != "" {
			fmt.Println(strings.Join(p.KeyVars, " "))
		}
	}
}
