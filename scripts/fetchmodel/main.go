// Fetchmodel imports a local model into the cache, and prints the path of its GGUF file.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"

	"github.com/errand/errand/model/local"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: fetchmodel MODEL")
	}
	path, err := importModel(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(path)
}

func importModel(ref string) (string, error) {
	server, err := local.Start(context.Background(), ref, local.Options{})
	if err != nil {
		return "", err
	}
	defer server.Close()
	resp, err := http.Post(server.URL+"/api/show", "application/json", strings.NewReader(`{"model":"`+server.Model+`"}`))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	var details struct{ Modelfile string }
	if err := json.NewDecoder(resp.Body).Decode(&details); err != nil {
		return "", err
	}
	for line := range strings.Lines(details.Modelfile) {
		if path, ok := strings.CutPrefix(line, "FROM "); ok {
			return path, nil
		}
	}
	return "", errors.New("the model has no GGUF file")
}
