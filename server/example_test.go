package server_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/server"
	"github.com/errand/errand/store/sqlite"
)

func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	agent := &errand.Agent{Name: "shop", Model: errandtest.Always(errandtest.Say("We open at nine."))}
	secret := rand.Text()

	db, err := sqlite.Open(filepath.Join(dir, "errand.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	handler, err := server.New(server.Config{
		Agent:  agent,
		DB:     db,
		Tokens: []server.Token{{Name: "storefront", Role: server.Client, Secret: secret}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer handler.Close()

	httpServer := httptest.NewServer(handler)
	defer httpServer.Close()
	request, _ := http.NewRequest(http.MethodPost, httpServer.URL+"/v1/chat/completions",
		strings.NewReader(`{"model": "shop", "messages": [{"role": "user", "content": "When do you open?"}]}`))
	request.Header.Set("Authorization", "Bearer "+secret)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	var completion struct {
		Choices []struct{ Message struct{ Content string } }
	}
	err = json.NewDecoder(response.Body).Decode(&completion)
	fmt.Println(completion.Choices[0].Message.Content, err)
	// Output: We open at nine. <nil>
}
