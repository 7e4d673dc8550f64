package model_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/model"
)

const key = "sk-very-secret"

type env map[string]string

func (e env) get(name string) string { return e[name] }

// A mockServer answers in memory, so that tests of waiting can use a fake clock. It keeps the requests.
type mockServer struct {
	handler  func(r *http.Request, body string) *http.Response
	requests []*http.Request
	bodies   []string
}

func (s *mockServer) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasSuffix(r.URL.Path, "/api/show") {
		return respond(200, `{"model_info":{"general.architecture":"a","a.context_length":131072}}`), nil
	}
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	s.requests, s.bodies = append(s.requests, r), append(s.bodies, string(body))
	resp := s.handler(r, string(body))
	resp.Request = r
	return resp, nil
}

func (s *mockServer) lastBody() string { return s.bodies[len(s.bodies)-1] }

func respond(status int, body string, headers ...string) *http.Response {
	w := httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		w.Header().Set(headers[i], headers[i+1])
	}
	w.WriteHeader(status)
	_, _ = w.WriteString(body)
	return w.Result()
}

func newFixedServer(status int, body string, headers ...string) *mockServer {
	return &mockServer{handler: func(*http.Request, string) *http.Response { return respond(status, body, headers...) }}
}

func (d dialect) stream(s script) string { return strings.Join(d.write(s), "") }

func textScript(fragments ...string) script { return script{fragments: fragments} }

// newStrictServer gives the same reply to every request that the real server would take.
func (d dialect) newStrictServer(reply script) *mockServer {
	return &mockServer{handler: func(r *http.Request, body string) *http.Response {
		if _, err := d.transcript(r, body); err != nil {
			return respond(400, `{"error":{"message":`+quote(err.Error())+`}}`)
		}
		return respond(200, d.stream(reply))
	}}
}

func open(t testing.TB, name string, transport http.RoundTripper, o model.Options) *model.Model {
	t.Helper()
	o.APIKey, o.Getenv, o.HTTPClient = key, env{}.get, &http.Client{Transport: transport}
	if strings.HasPrefix(name, "openai/responses/") {
		o.APIBase = "http://server.test"
	}
	m, err := model.Open(name, o)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

var weather = errand.ToolSpec{Name: "weather", Description: "Weather in a city.",
	Parameters: []byte(`{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}`)}

func userMessage(text string) errand.Message {
	return errand.Message{Role: errand.RoleUser, Text: text}
}

func toolResult(call errand.Call, text string) errand.Message {
	return errand.Message{Role: errand.RoleTool, CallID: call.ID, Tool: call.Name, Text: text}
}

func newRequest() *errand.Request {
	return &errand.Request{System: "Be brief.", Messages: []errand.Message{userMessage("武汉的天气?")}, Tools: []errand.ToolSpec{weather}, Cache: new(any)}
}

// A deltaRecorder follows the deltas as a terminal would.
type deltaRecorder struct {
	text, reasoning string
	notices         []string
}

func (l *deltaRecorder) emit(d errand.Delta) bool {
	if d.Restart {
		l.text, l.reasoning = "", ""
	}
	if d.Notice != "" {
		l.notices = append(l.notices, d.Notice)
	}
	l.text, l.reasoning = l.text+d.Text, l.reasoning+d.Reasoning
	return true
}

// generate requires a reply that matches its deltas.
func generate(t *testing.T, m errand.Model, req *errand.Request) (*errand.Reply, []string) {
	t.Helper()
	var l deltaRecorder
	reply, err := m.Generate(t.Context(), req, l.emit)
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, "streamed text", l.text, reply.Message.Text)
	assertEqual(t, "streamed reasoning", l.reasoning, reply.Message.Reasoning)
	return reply, l.notices
}

func formatCalls(m errand.Message) string {
	var list []string
	for _, call := range m.Calls {
		list = append(list, call.Name+" "+string(call.Args))
	}
	return strings.Join(list, "; ")
}

func assertEqual[T comparable](t testing.TB, label string, got, expected T) {
	t.Helper()
	if got != expected {
		t.Errorf("%s:\n got %v\nexpected %v", label, got, expected)
	}
}

func assertContains(t testing.TB, got string, expectedParts ...string) {
	t.Helper()
	for _, expected := range expectedParts {
		if absent, negated := strings.CutPrefix(expected, "!"); strings.Contains(got, absent) == negated {
			t.Errorf("expected %q in:\n%s", expected, got)
		}
	}
}

func assertErrorContains(t testing.TB, err error, expectedParts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; expected one with %q", expectedParts)
	}
	assertContains(t, err.Error(), append(expectedParts, "!"+key)...)
}
