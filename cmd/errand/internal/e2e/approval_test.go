//go:build unix

package e2e

import (
	"strings"
	"sync"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

const payingAgent = `
workspace: work
action_type: code
tools:
  - name: pay
    description: Pays someone.
    command: [sh, -c, "cat >> payments; echo paid"]
    parameters: {type: object, properties: {to: {type: string}}, required: [to]}
    level: dangerous
    confirm: 钱付出去就收不回来了。
`

const payingBlock = `import random
ticket = random.random()
with open("收据.txt", "a") as receipts:
    print(ticket, file=receipts, flush=True)
    for name in ["张三", "李四"]:
        try:
            status = pay(name)
        except BaseException as error:
            status = error
        print(name, status, file=receipts)
final_answer(f"ticket {ticket}")`

// startPausedPythonRun returns a session whose block waits within a loop and a try, with a file open.
func startPausedPythonRun(t *testing.T) (*fixture, *errandtest.Model, string) {
	t.Parallel()
	u := newFixture(t)
	u.requirePython()
	model := u.setModelScript(errandtest.ByStep(errandtest.Code(payingBlock)))
	u.writeFile("agent.yaml", payingAgent)
	u.writeFile("work/收据.txt", "")

	paused := u.runErrand(3, "-f", "agent.yaml", "付款")
	request := u.listApprovals()[0]
	u.assertContains(paused.stderr, "errand approve "+request.Session, "张三", "钱付出去就收不回来了。")
	assertEqual(u, "standard output and payments", paused.stdout+u.readFile("payments"), "")
	return u, model, request.Session
}

func TestPythonResumeInNewProcess(t *testing.T) {
	u, model, session := startPausedPythonRun(t)
	ticket := u.readFile("work/收据.txt")
	u.runErrand(3, "resume", session)
	assertEqual(u, "payments with no decision", u.readFile("payments"), "")

	u.assertContains(u.runErrand(3, "approve", session).stderr, "李四")
	done := u.runErrand(0, "deny", session, "--reason", "账号不对")
	assertEqual(u, "the answer", done.stdout, "ticket "+ticket)
	assertEqual(u, "payments", u.readFile("payments"), `{"to":"张三"}`+"\n")
	assertEqual(u, "requests to the model", len(model.Requests()), 1)
	receipts := u.readFile("work/收据.txt")
	u.assertContains(receipts, ticket+"张三 paid\n李四 ", "账号不对")
	assertEqual(u, "lines of receipts", strings.Count(receipts, "\n"), 3)

	u.assertContains(u.runErrand(1, "approve", session).stderr, "no call")
	u.runErrand(0, "undo", session)
	assertEqual(u, "receipts after undo", u.readFile("work/收据.txt"), "")
}

func TestConcurrentApprovers(t *testing.T) {
	u, _, session := startPausedPythonRun(t)
	place := string(u.listApprovals()[0].Place)
	outcomes := make([]commandResult, 8)
	var approvers sync.WaitGroup
	for i := range outcomes {
		cmd := u.newCommand("errand", "approve", session, place)
		approvers.Go(func() { outcomes[i] = runToCompletion(cmd) })
	}
	approvers.Wait()

	winners, decisions := 0, 0
	for _, got := range outcomes {
		if strings.Contains(got.stderr, "Approved call") {
			winners++
			assertEqual(u, "the winner's status", got.status, 3)
		} else if got.status == 0 || !strings.Contains(got.stderr, "decided") && !strings.Contains(got.stderr, "waiting") {
			t.Errorf("a loser got %+v", got)
		}
	}
	for _, event := range u.readEvents(session) {
		if event.Type == errand.EventDecision {
			decisions++
		}
	}
	assertEqual(u, "winners", winners, 1)
	assertEqual(u, "decisions", decisions, 1)
	assertEqual(u, "payments", u.readFile("payments"), `{"to":"张三"}`+"\n")
	u.assertContains(string(u.listApprovals()[0].Args), "李四")
}
