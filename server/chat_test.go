package server_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/server"
)

// newCommandAgent treats the last message as a command, and otherwise echoes it.
func newCommandAgent(failures *atomic.Int64) *errand.Agent {
	agent := newToolAgent(func(context.Context) {})
	careful := agent.Tools[0]
	careful.Name, careful.Confirm = "careful", "It cannot be taken back."
	agent.Tools = append(agent.Tools, careful, errand.UserInput())
	agent.Model = errandtest.Always(func(request *errand.Request) (errand.Message, error) {
		switch request.Messages[len(request.Messages)-1].Text {
		case "send":
			return errandtest.Together(errandtest.Say("I will send it."), errandtest.Call("send", `{"To":"x"}`))(request)
		case "ask":
			return errandtest.Call("careful", `{"To":"x"}`)(request)
		case "wonder":
			return errandtest.Call("user_input", `{"question":"哪个城市?"}`)(request)
		case "fail":
			failures.Add(1)
			return errand.Message{}, errors.New("no credit")
		}
		return errandtest.Echo()(request)
	})
	return agent
}

func TestOfficialOpenAIClient(t *testing.T) {
	t.Parallel()
	python := cmp.Or(os.Getenv("ERRAND_PYTHON"), "python3")
	if exec.Command(python, "-c", "import importlib.util as u; assert u.find_spec('openai')").Run() != nil {
		testenv.Missing(t, "ERRAND_PYTHON does not name a Python with the package openai")
	}
	var failures atomic.Int64
	n := startServer(t, server.Config{Agent: newCommandAgent(&failures)})
	cmd := exec.CommandContext(t.Context(), python, "testdata/openai_client.py", n.url, n.secret)
	cmd.Env = append(os.Environ(), "no_proxy=127.0.0.1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if failures.Load() != 2 {
		t.Errorf("two tasks failed, in %d runs", failures.Load())
	}
}

// sendChat sends a conversation that begins with the user, and returns the answer and the session's path.
func (c client) sendChat(turns ...string) (content, session string) {
	c.Helper()
	var messages []map[string]string
	for i, text := range turns {
		messages = append(messages, map[string]string{"role": []string{"user", "assistant"}[i%2], "content": text})
	}
	got := c.request(200, "POST /v1/chat/completions", string(must(json.Marshal(map[string]any{"model": "shop", "messages": messages}))))
	return got.Choices[0].Message.Content, "/api/sessions/" + got.Header.Get("Errand-Session")
}

func TestChatSessionReuse(t *testing.T) {
	t.Parallel()
	n := startServer(t, server.Config{Agent: newCommandAgent(nil)})
	first, session := n.sendChat("One.")
	if answer, other := n.withToken("bob").sendChat("One.", first, "Two."); other == session {
		t.Fatal("another name was given the session: ", answer)
	}
	if answer, same := n.sendChat("One.", first+"\n", "Two."); answer != "Two." || same != session {
		t.Fatal(answer, same)
	}
	edited, branch := n.sendChat("One.", first, "Two, edited.")
	if n.assertContains(edited, "user: One.", "assistant: One.", "Two, edited."); branch == session {
		t.Fatal("an edited conversation went on in its old session")
	}

	_, a := n.sendChat("Twins.")
	_, b := n.sendChat("Twins.")
	if _, c := n.sendChat("Twins.", "Twins.", "Which?"); c == a || c == b {
		t.Fatal("one of two conversations that look alike was picked")
	}
}

func TestChatPause(t *testing.T) {
	t.Parallel()
	n := startServer(t, server.Config{Agent: newCommandAgent(nil)})
	waiting, session := n.sendChat("ask")
	n.assertContains(waiting, "waiting for approval", "careful: It cannot be taken back.")
	if again, same := n.sendChat("ask", waiting, "Yes, I approve."); again != waiting || same != session {
		t.Fatal(again, same)
	}
	n.withToken("boss").request(200, "POST "+approvalPath(session), `{"approved":true}`)
	n.waitForStatus(session, "done")
	if _, same := n.sendChat("ask", waiting, "Yes, I approve.", waiting, "And now?"); same != session {
		t.Fatal("the conversation lost its session")
	}

	question, session := n.sendChat("wonder")
	if answer, same := n.sendChat("wonder", question, "武汉"); question != "哪个城市?" || answer != "武汉" || same != session {
		t.Fatal(question, answer, same)
	}
	session = n.startTask("wonder")
	n.waitForStatus(session, "paused")
	n.request(200, "POST "+approvalPath(session), `{"approved":true,"text":"北京"}`)
	n.assertContains(n.waitForStatus(session, "done").Answer, "北京")
}

func TestChatMessageAnswersOnlyTheQuestionShown(t *testing.T) {
	t.Parallel()
	agent := newCommandAgent(nil)
	agent.Model = newScriptedModel(errandtest.ByStep(errandtest.Call("careful", `{"To":"x"}`),
		errandtest.Call("user_input", `{"question":"Which city?"}`), errandtest.Echo()))
	n := startServer(t, server.Config{Agent: agent})
	waiting, session := n.sendChat("Go.")
	n.withToken("boss").request(200, "POST "+approvalPath(session), `{"approved":true}`)
	n.waitForStatus(session, "paused")
	question, _ := n.sendChat("Go.", waiting, "Any news?")
	if question != "Which city?" {
		t.Fatalf("got %q, expected the question", question)
	}
	if answer, same := n.sendChat("Go.", waiting, "Any news?", question, "Wuhan"); answer != "Wuhan" || same != session {
		t.Errorf("got %q in %s", answer, same)
	}
}

func TestChatOptionalFields(t *testing.T) {
	t.Parallel()
	n := startServer(t, server.Config{Agent: newEchoAgent()})
	for fields, expected := range map[string]string{
		`"temperature":0.2,"top_p":0.9,"min_p":0.1,"max_tokens":100,"seed":1,"logit_bias":{"1":2},"reasoning_effort":"low"`: "One. Two. Three.",
		`"tools":[{"type":"function","function":{"name":"f"}}],"tool_choice":"auto","function_call":"none"`:                 "One. Two. Three.",
		`"stop":null,"logprobs":null,"modalities":["text"],"n":1,"response_format":{"type":"text"}`:                         "One. Two. Three.",
		`"stop":" Three"`:               "One. Two.",
		`"stop":["", " Three", " Two"]`: "One.",
	} {
		response := n.request(200, "POST /v1/chat/completions", `{"model":"shop","messages":[{"role":"user","content":"One. Two. Three."}],`+fields+`}`)
		if content := response.Choices[0].Message.Content; content != expected {
			t.Errorf("%s: got %q, expected %q", fields, content, expected)
		}
	}
}

func TestChatUnsupportedFields(t *testing.T) {
	t.Parallel()
	n := startServer(t, server.Config{Agent: newEchoAgent()})
	const hello = `"messages":[{"role":"user","content":"Hello."}]`
	for fields, expected := range map[string]string{
		`"messages":[]`: "must end with", hello + `,"n":2`: "n must be 1", hello + `,"tool_choice":{"type":"function"}`: "tool_choice",
		hello + `,"response_format":{"type":"json_object"}`:                                                       "response_format",
		hello + `,"function_call":{"name":"f"}`:                                                                   "function_call",
		hello + `,"logprobs":true`:                                                                                "logprobs",
		hello + `,"modalities":["text","audio"]`:                                                                  "modalities",
		hello + `,"stop":[""` + strings.Repeat(`,""`, 16) + `]`:                                                   "limit of 16",
		`"messages":[{"role":"user","content":null}]`:                                                             "empty",
		`"messages":[{"role":"user","content":[{"type":"input_audio"}]}]`:                                         "input_audio",
		`"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"` + n.url + `/a.png"}}]}]`: "fetches nothing",
	} {
		n.assertContains(n.request(400, "POST /v1/chat/completions", `{"model":"shop",`+fields+`}`).Body, expected)
	}
}
