package python

import (
	"testing"

	"github.com/errand/errand"
)

func TestChangedArgumentsAcrossPauses(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.pause("first = send_mail('a')\nsend_mail('b')\nprint('result', first)")
	decision := errand.Decision{Approved: true, Args: []byte(`{"text":"changed"}`)}
	if err := f.session.Decide(t.Context(), f.session.Pending()[0].Place, decision); err != nil {
		t.Fatal(err)
	}
	f.restart()
	_, _ = f.agent.In(f.session).Resume(t.Context()) // pauses at the second call
	assertEqual(t, f.session.Pending()[0].Via[0], "python")
	assertContains(t, f.approveAll(true), "result sent")
	assertEqual(t, f.listCalls(), "mail:changed mail:b")
}

func TestApprovalDiffOfRemove(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.agent.Policy = errand.Rules{Ask: []string{"delete_file"}}.Policy
	f.writeFile("in.txt", "first\n")
	f.pause("import os\nos.remove('in.txt')")
	assertContains(t, f.session.Pending()[0].Diff, "--- a/in.txt\n+++ /dev/null\n", "-first\n")
	assertEqual(t, f.session.Pending()[0].FixedArgs, true)
}
