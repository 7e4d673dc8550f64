package errand_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

func Example_multiUserService() {
	model := errandtest.Always(errandtest.ByStep(errandtest.Call("list_orders", "{}"), errandtest.Echo()))
	authenticate := func(r *http.Request) (user string, ok bool) {
		return "customer-7", r.Header.Get("Authorization") == "Bearer test"
	}
	charge := func(user string, usage errand.Usage) { fmt.Println("charged", user, usage.Total() > 0) }

	listOrders := errand.Func("list_orders", "List the user's orders.", func(ctx context.Context, _ struct{}) (string, error) {
		return "Orders of " + errand.CallerFrom(ctx).User, nil
	})
	listOrders.RateLimit, _ = errand.ParseRate("10/m per user")
	agent := &errand.Agent{Model: model, Tools: []errand.Tool{listOrders}}

	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, ok := authenticate(r)
		if !ok {
			http.Error(w, "Sign in first.", http.StatusUnauthorized)
			return
		}
		result, err := agent.Run(r.Context(), r.FormValue("task"), errand.User(user))
		charge(user, result.RunUsage)
		if err != nil && !errors.Is(err, errand.ErrLimit) {
			http.Error(w, "The agent failed.", http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprint(w, result.Answer)
	})

	request, response := httptest.NewRequest(http.MethodPost, "/?task=My+orders", nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer test")
	handler.ServeHTTP(response, request)
	fmt.Println(response.Body)
	// Output:
	// charged customer-7 true
	// Orders of customer-7
}
