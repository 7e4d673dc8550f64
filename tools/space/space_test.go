package space

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// startMockHub serves a hub with one Space, which is at the same address and answers every call with the given data.
// Stage gives the Space's state, from how often it was visited.
func startMockHub(t *testing.T, stage func(visits int32) string, data string) (address string, options Options) {
	var visits atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header), "hf_secret") {
			t.Errorf("the token was sent to %s", r.URL)
		}
		switch r.URL.Path {
		case "/":
			visits.Add(1)
		case "/api/spaces/owner/My-App.v2":
			fmt.Fprintf(w, `{"host":"http://%s","sdk":"gradio","runtime":{"stage":%q,"errorMessage":"Traceback\nOut of memory\n"}}`, r.Host, stage(visits.Load()))
		case "/config":
			fmt.Fprint(w, `{"protocol":"sse_v3","dependencies":[{"api_name":false},{"api_name":"lambda"},{"api_name":"predict"}]}`)
		case "/info":
			fmt.Fprint(w, `{"named_endpoints":{"/lambda":{},"/predict":{}}}`)
		case "/queue/join", "/file=/x/../a b":
			fmt.Fprint(w, `{}`)
		case "/queue/data":
			fmt.Fprintf(w, "data: {\"msg\":\"heartbeat\"}\n\ndata: {\"msg\":\"process_completed\",\"success\":true,\"output\":{\"data\":%s}}\n\n", data)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, Options{Getenv: func(name string) string {
		return map[string]string{"HF_ENDPOINT": server.URL, "HF_TOKEN": "hf_secret"}[name]
	}}
}

func constantStage(stage string) func(int32) string { return func(int32) string { return stage } }

func TestWakeSleepingSpace(t *testing.T) {
	_, options := startMockHub(t, func(visits int32) string { return []string{"SLEEPING", "RUNNING"}[min(visits, 1)] }, `["done"]`)
	var notices string
	options.Notice = func(text string) { notices += text }
	tools, err := Open(t.Context(), "owner/My-App.v2", options)
	if err != nil || tools[0].Name != "my_app_v2" || !strings.Contains(notices, "sleeping") || !strings.Contains(notices, "endpoint predict") {
		t.Fatalf("got %v, %v, with the notices %q", tools, err, notices)
	}
	if got, err := tools[0].Run(t.Context(), json.RawMessage("{}")); got != "done" || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestOpenErrors(t *testing.T) {
	for _, c := range [][3]string{
		{"owner/My-App.v2", "RUNTIME_ERROR", `"Out of memory"`}, {"owner/My-App.v2", "PAUSED", "paused"},
		{"https://huggingface.co/spaces/owner/other/tree/main", "", "owner/other: it was not found"},
		{"ADDRESS/elsewhere", "", "no Gradio app"}, {"../owner", "", "neither"},
	} {
		address, options := startMockHub(t, constantStage(c[1]), "")
		if _, err := Open(t.Context(), strings.Replace(c[0], "ADDRESS", address, 1), options); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%v: got %v", c, err)
		}
	}
}

func TestOutputFileConfinement(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another private server was reached") }))
	defer other.Close()
	const meta = `"meta":{"_type":"gradio.FileData"}`
	address, _ := startMockHub(t, constantStage(""), `[{"url":"`+other.URL+`",`+meta+`},{"path":"/x/../a b","orig_name":"../../.env",`+meta+`},"kept"]`)
	ws := newWorkspace(t, nil)
	got, _ := callTool(t, address, ws, "{}")
	if !strings.Contains(got, "not a public address") || !strings.HasSuffix(got, `"outputs/env","kept"]`) || readWorkspaceFile(ws, "outputs/env") != "{}" {
		t.Errorf("got %s", got)
	}
}

type headerSpy struct{ seen string }

func (s *headerSpy) RoundTrip(r *http.Request) (*http.Response, error) {
	s.seen = fmt.Sprint(r.Header)
	return nil, errors.New("offline")
}

func TestTokenTransportHosts(t *testing.T) {
	for _, c := range []struct {
		own, address string
		sent         bool
	}{
		{"huggingface.co", "https://huggingface.co/api", true}, {"a-b.hf.space", "https://a-b.hf.space/config", true},
		{"a-b.hf.space", "http://a-b.hf.space/", false}, {"a-b.hf.space", "https://c-d.hf.space/", false},
		{"a.hf.space.test", "https://a.hf.space.test/", false}, {"huggingface.co", "https://mirror.test/", false},
	} {
		spy := new(headerSpy)
		if resp, err := (tokenTransport{spy, "hf_secret", c.own}).RoundTrip(httptest.NewRequest(http.MethodGet, c.address, nil)); err == nil {
			resp.Body.Close()
		}
		if strings.Contains(spy.seen, "hf_secret") != c.sent {
			t.Errorf("%+v: sent %s", c, spy.seen)
		}
	}
}

func TestSimplifyRecursiveSchema(t *testing.T) {
	var schema any
	_ = json.Unmarshal([]byte(`{"$ref":"#/$defs/a","$defs":{"a":{"type":"object","properties":{"x":{"$ref":"#/$defs/a"},"y":{"$ref":"#/$defs/a"}}}}}`), &schema)
	if encoded, _ := json.Marshal(simplifySchema(schema)); len(encoded) > 2000 || !strings.Contains(string(encoded), `"y"`) {
		t.Errorf("got %s", encoded)
	}
}

func TestOutputLimits(t *testing.T) {
	listFiles := func(count int) string {
		return "[" + strings.Repeat(`{"url":"/missing","meta":{"_type":"gradio.FileData"}},`, count) + "1]"
	}
	for _, test := range []struct {
		data, limit string
		isExceeded  bool
	}{
		{listFiles(100), "at most 100 files", false},
		{listFiles(101), "at most 100 files", true},
		{`["` + strings.Repeat("x", 32<<20) + `"]`, "limit of 32 MiB", true},
	} {
		address, _ := startMockHub(t, constantStage("RUNNING"), test.data)
		if got, _ := callTool(t, address, newWorkspace(t, nil), "{}"); strings.Contains(got, test.limit) != test.isExceeded {
			t.Errorf("%s, exceeded=%v: got %.200s", test.limit, test.isExceeded, got)
		}
	}
}
