package store_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/sqlite"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)

	cancelOrder := errand.Func("cancel_order", "Cancel an order.",
		func(context.Context, struct{ Order int }) (string, error) { return "Cancelled.", nil })
	cancelOrder.Confirm = "It cannot be taken back."
	agent := &errand.Agent{
		Model: errandtest.Script(errandtest.Call("cancel_order", `{"Order": 17}`), errandtest.Echo()),
		Tools: []errand.Tool{cancelOrder},
	}

	db, err := sqlite.Open(filepath.Join(dir, "errand.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	session, err := db.New(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := agent.In(session).Run(ctx, "Cancel order 17."); !errors.Is(err, errand.ErrPaused) {
		log.Fatal(err)
	}

	// Days later, in another process.
	inbox, _, err := db.Approvals(ctx, store.Page{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(inbox[0].Tool, string(inbox[0].Args), inbox[0].Reason)
	if session, err = db.Load(ctx, inbox[0].Session); err != nil {
		log.Fatal(err)
	}
	if err := session.Approve(ctx, inbox[0].Place, "alice"); err != nil {
		log.Fatal(err)
	}
	result, err := agent.In(session).Resume(ctx)
	fmt.Println(result.Answer, err)

	sessions, _, err := db.Sessions(ctx, store.Page{})
	fmt.Println(sessions[0].Title, sessions[0].Status, err)
	// Output:
	// cancel_order {"Order":17} It cannot be taken back.
	// Cancelled. <nil>
	// Cancel order 17. done <nil>
}
