package workspace_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/tools/workspace"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "notes")
	defer os.RemoveAll(dir)
	_ = os.WriteFile(filepath.Join(dir, "a.txt"), []byte("Invoice 17"), 0o644)
	model := errandtest.Script(
		errandtest.Call("rename_file", `{"path": "a.txt", "new_path": "invoices/17.txt"}`),
		errandtest.Say("Sorted."),
	)

	files := &workspace.Workspace{Dir: dir}
	agent := &errand.Agent{Model: model, Tools: files.Tools()}
	session := errand.NewSession()
	defer func() { _ = session.Delete(ctx) }() // which removes the copies for undo
	if _, err := agent.In(session).Run(ctx, "Sort the files by what they say."); err != nil {
		log.Fatal(err)
	}
	fmt.Println(workspace.Changed(session, 0))

	report, err := workspace.Undo(ctx, session, 0)
	fmt.Println(report.Restored, report.Kept, err)
	// Output:
	// [a.txt invoices/17.txt]
	// [a.txt invoices/17.txt] [] <nil>
}
