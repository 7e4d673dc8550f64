package python

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

func TestPausedBlockContinuesAfterApproval(t *testing.T) {
	for _, restart := range []bool{false, true} {
		f := newFixture(t)
		f.writeFile("in.txt", "first")
		f.run("import os, random, time\nnow, luck = time.time(), random.random()\nnames = {'a', 'b', 'c', 'd'}\nnumbers = (n for n in 'ab')\nw = get_weather(city)", errand.Vars{"city": "Oslo"})
		before := f.run("print(now, luck)")
		f.pause(`
first, draw = open('in.txt').read(), random.random()
create_file('in.txt', 'second'); os.rename('in.txt', 'moved.txt')
with open('log.txt', 'a') as log, open('plain.txt', 'w') as plain:
    for n in range(3):
        log.write(f'<{n}'); plain.write(str(n))
        try:
            send_mail(f'{first}{n}')
        except BaseException:
            print('swallowed')
        log.write('>')
print(now, luck, open('moved.txt').read())`)
		assertContains(t, f.approveAll(restart), before+" second\n")
		assertEqual(t, f.listCalls(), "weather:Oslo mail:first0 mail:first1 mail:first2")
		assertEqual(t, f.readFile("log.txt")+f.readFile("plain.txt"), "<0><1><2>012")
		f.undo()
		assertEqual(t, f.listFiles()+f.readFile("in.txt"), "in.txtfirst")
	}
}

func TestPausedBlockWithTablesContinues(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "numpy", "pandas")
	f.run("import numpy as np, pandas as pd\ndf = pd.DataFrame({'a': [1.5, None], 'b': ['x', 'y']}); df['c'] = pd.to_datetime(['2020-01-01'] * 2)")
	f.pause("draws = [np.random.rand(), np.random.default_rng().random()]\ntotals = df.groupby('b').a.sum()\nsend_mail('x')\nprint(totals['x'])")
	assertEqual(t, f.approveAll(true), "1.5")
}

func TestDivergentReplayRestoresPauseSnapshot(t *testing.T) {
	for name, test := range map[string]struct{ statement, text string }{
		"clock in a call":       {"pass", "str(time.time_ns())"},
		"clock in the output":   {"print(time.time_ns())", "'x'"},
		"clock in a variable":   {"now = time.time_ns()", "'x'"},
		"clock in a local":      {"def text(now): return send_mail('x')", "text(time.time_ns())"},
		"edit by the user":      {"content = open('in.txt').read()", "'x'"},
		"check of its own file": {"assert not os.path.exists('sent'); open('sent', 'w').close()", "'x'"},
		"no sandbox":            {"pass", "'x'"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.code.Unconfined = name == "no sandbox"
			f.writeFile("in.txt", "one")
			f.run("import os, time\nkept = 1")
			f.pause("get_weather('Oslo')\nkept = 2\n" + test.statement + "\nsend_mail(" + test.text + ")\nkept = get_weather('Lima')")
			requested := strings.Split(string(f.session.Pending()[0].Args), `"`)[3]
			f.writeFile("in.txt", "two")

			f.restart()
			_, err := f.agent.In(f.session).Resume(t.Context())
			assertEqual(t, errors.Is(err, errand.ErrPaused), true)
			assertContains(t, f.approveAll(true), "line 4: send_mail(", `get_weather(city="Oslo") returned`, `send_mail(text="`+requested+`") returned "sent"`)
			assertEqual(t, f.listCalls(), "weather:Oslo mail:"+requested)
			assertEqual(t, f.run("kept"), "2")
		})
	}
}

func TestResumedBlockKeepsUserEdits(t *testing.T) {
	f := newFixture(t)
	f.pause("log = open('log.txt', 'a'); log.write('a')\nsend_mail('x')\nlog.write('b'); log.close()")
	f.writeFile("log.txt", "a, mine, ")
	f.approveAll(true)
	assertEqual(t, f.readFile("log.txt"), "a, mine, b")

	f = newFixture(t)
	f.pause("form = open('form.txt', 'w'); form.write('a')\nsend_mail('x')\nform.seek(0); form.write('b'); form.close()")
	f.writeFile("form.txt", "mine")
	assertContains(t, f.approveAll(true), "could not be continued")
	assertEqual(t, f.readFile("form.txt"), "mine")
}

// crashAfterOpen leaves the log as a kill would, just after the block has opened a file.
func (f *fixture) crashAfterOpen(code string) {
	f.run(code)
	f.restart()
	events := f.session.Events(0)
	end := slices.IndexFunc(events, func(e errand.Event) bool { return e.Type == errand.EventFinished && e.Origin == errand.OriginCode })
	f.session = copySession(f.T, f.session, events[:end+1])
	f.agent.Model = errandtest.Script(errandtest.Echo())
}

func TestCrashedBlockNeverErasesUserLines(t *testing.T) {
	const code = "with open('log.txt', 'a') as log:\n    log.write('one\\n'); log.flush(); log.write('two\\n')\nprint('continued')"
	for _, test := range []struct {
		onDisk, expected string
		continues        bool
	}{
		{"old\none\n", "old\none\ntwo\n", true},
		{"old\none\ntwo\nmine\n", "old\none\ntwo\nmine\n", true},
		{"old\none\nmine\n", "old\none\nmine\n", false},
	} {
		f := newFixture(t)
		f.writeFile("log.txt", "old\n")
		f.crashAfterOpen(code)
		f.writeFile("log.txt", test.onDisk)
		assertEqual(t, strings.HasPrefix(f.approveAll(false), "continued"), test.continues)
		assertEqual(t, f.readFile("log.txt"), test.expected)
	}
}

func TestReplayWaitsForSlowThread(t *testing.T) {
	f := newFixture(t)
	// Neither sub-agent can pause the block until both have started.
	var startedCount atomic.Int32
	bothStarted := make(chan struct{})
	child := &errand.Agent{Name: "support", Style: f.code, Tools: f.agent.Tools, Model: errandtest.Always(func(request *errand.Request) (errand.Message, error) {
		if startedCount.Add(1) == 2 {
			close(bothStarted)
		}
		<-bothStarted
		return errandtest.Code("final_answer(send_mail(text))")(request)
	})}
	f.agent.Tools = []errand.Tool{f.agent.Tools[0], child.AsTool()}
	f.writeFile("delay", "")
	f.pause(`
import os, time, threading
from concurrent.futures import ThreadPoolExecutor
both = threading.Barrier(2)
def work(n):
    both.wait()
    time.sleep(n * os.path.getsize('delay') / 3)
    return support('send', {'text': str(n)}) + get_weather(str(n))['city']
print(*ThreadPoolExecutor(2).map(work, range(2)))`)
	assertEqual(t, len(f.session.Pending()), 2)
	f.writeFile("delay", "x")
	assertEqual(t, f.approveAll(true), "sent0 sent1")
	assertEqual(t, strings.Count(f.listCalls(), "mail:"), 2)
}

func TestThreadPastItsLoggedCallsWaits(t *testing.T) {
	f := newFixture(t)
	f.writeFile("replaying", "")
	f.pause(`
import os, threading, time
called = threading.Event()
def other():
    get_weather('a')
    called.set()
    time.sleep(0 if os.path.getsize('replaying') else 1000)
    get_weather('b')
thread = threading.Thread(target=other); thread.start()
called.wait(); time.sleep(0.05)
send_mail('x')
thread.join(); print('both')`)
	f.writeFile("replaying", "x")
	assertEqual(t, f.approveAll(true), "both")
	assertEqual(t, strings.Count(f.listCalls(), ":"), 3)
}

func TestSuspensionIsNotLoggedAsFileError(t *testing.T) {
	f := newFixture(t)
	ctx, suspend := context.WithCancelCause(t.Context())
	f.agent.OnEvent = func(_ context.Context, e errand.Event) {
		if e.Type == errand.EventStarted && e.Kind == errand.KindFile {
			suspend(errand.ErrSuspended)
		}
	}
	f.agent.Model = errandtest.Script(errandtest.Code("with open('a.txt', 'w') as f: f.write('x')\nprint('written')"), errandtest.Echo())
	_, err := f.agent.In(f.session).Run(ctx, "task")
	assertEqual(t, errors.Is(err, errand.ErrSuspended), true)
	assertEqual(t, f.approveAll(true)+f.readFile("a.txt"), "written\n(The code wrote a.txt.)x")
}

// The log is cut after each of its events in turn, as a crash would leave it.
func TestRunResumesFromAnyEvent(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	call := errandtest.Call
	helper := &errand.Agent{Name: "helper", Tools: f.agent.Tools[:2], Model: errandtest.Always(errandtest.ByStep(
		errandtest.Together(call("get_weather", location{City: "a"}), call("get_weather", location{City: "b"}), call("send-mail", mail{Text: "1"})),
		errandtest.Say("helped")))}
	coder := &errand.Agent{Name: "coder", Style: f.code, Tools: append(f.agent.Tools[:2:2], helper.AsTool()), Model: errandtest.Always(errandtest.ByStep(
		errandtest.Code("total = get_weather('c')['degrees']\ntry:\n    send_mail('2')\nexcept ToolError:\n    pass"),
		errandtest.Code("final_answer(f\"{helper('go')} {total}\")")))}
	f.agent = &errand.Agent{Tools: append(f.agent.Tools[:2:2], coder.AsTool()), Model: errandtest.Always(errandtest.ByStep(
		errandtest.Together(call("send-mail", mail{Text: "3"}), call("get_weather", location{City: "d"}), call("coder", `{"task": "go"}`)),
		errandtest.Echo()))}
	_, err := f.agent.In(f.session).Run(t.Context(), "task")
	assertEqual(t, errors.Is(err, errand.ErrPaused), true)
	assertEqual(t, f.approveAll(false), "helped 22")

	complete := f.session
	events := complete.Events(0)
	for length := 1; length <= len(events); length++ {
		f.calls, f.session = nil, copySession(t, complete, events[:length])
		for _, event := range events[:length] {
			if event.Type == errand.EventStarted && event.Call.Name == "send-mail" {
				f.recordCall("mail:" + strings.Split(string(event.Call.Args), `"`)[3])
			}
		}
		answer := f.approveAll(false)
		f.restart()
		mails := slices.DeleteFunc(f.calls, func(call string) bool { return !strings.HasPrefix(call, "mail:") })
		expected := "helped 22 mail:3 mail:2 mail:1"
		if last := events[length-1]; last.Type == errand.EventStarted && last.Place == "1.1" { // an unknown outcome withdraws the call of coder
			expected = "Error: Not run: an earlier call of the same reply (send-mail) did not succeed. mail:3"
		}
		if actual := answer + " " + strings.Join(mails, " "); actual != expected {
			t.Errorf("cut after event %d (%s %s): %s", length, events[length-1].Type, events[length-1].Place, actual)
		}
	}
	f.session = complete
}

// A replay sees today's directories, so code that checks before it makes one now skips the call.
func TestReplaySkipsExistingDirectories(t *testing.T) {
	f := newFixture(t)
	f.pause("import os\nos.makedirs('e/f')\nif not os.path.exists('g'): os.mkdir('g')\nsend_mail('x')\nprint('continued')")
	assertContains(t, f.approveAll(true), "continued\n")
	assertEqual(t, f.listCalls(), "mail:x")
}
