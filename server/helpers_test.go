package server_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/server"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/sqlite"
)

// Each test token's secret is its name.
func newTokens() []server.Token {
	return must(server.ParseTokens("root:operator:root, ann:client:ann, bob:client:bob\n审批:approver:boss, watch:monitor:watch"))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A client makes requests with one token.
type client struct {
	*testing.T
	url, secret string
}

// A testServer is a server with a client of it.
type testServer struct {
	client
	server *server.Server
	db     *store.DB
}

func openDB(t *testing.T, path string) *store.DB {
	db := must(sqlite.Open(path))
	t.Cleanup(func() { db.Close() })
	return db
}

func startServer(t *testing.T, config server.Config) testServer {
	if config.DB == nil {
		config.DB = openDB(t, filepath.Join(t.TempDir(), "errand.db"))
	}
	if config.Drain == 0 {
		config.Drain = time.Millisecond
	}
	config.Tokens = newTokens()
	s := must(server.New(config))
	httpServer := httptest.NewServer(s)
	t.Cleanup(func() {
		s.Close()
		httpServer.Close()
	})
	return testServer{client{t, httpServer.URL, "ann"}, s, config.DB}
}

func (c client) withToken(secret string) client { return client{c.T, c.url, secret} }

// sendRequest sends a request, whose headers are given as pairs. The caller closes the body.
func (c client) sendRequest(method, path string, body io.Reader, headers ...string) (*http.Response, error) {
	request := must(http.NewRequestWithContext(c.Context(), method, c.url+path, body))
	if c.secret != "" {
		request.Header.Set("Authorization", "Bearer "+c.secret)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	return http.DefaultClient.Do(request)
}

// An apiResponse has the fields of all the response bodies that tests inspect.
type apiResponse struct {
	Code   int         `json:"-"`
	Header http.Header `json:"-"`
	Body   string      `json:"-"`

	Session, ID, Status, Next string
	Seq                       int
	Answer                    string
	Decision                  errand.Decision
	Sessions                  []apiResponse
	Pending, Approvals        []errand.Approval
	Files                     []struct{ Path string }
	Choices                   []struct{ Message struct{ Content string } }
}

// request sends a request such as "GET /api/me", and asserts the status code unless status is zero.
func (c client) request(status int, request, body string, headers ...string) apiResponse {
	c.Helper()
	method, path, _ := strings.Cut(request, " ")
	response, err := c.sendRequest(method, path, strings.NewReader(body), headers...)
	if err != nil {
		c.Fatal(err)
	}
	defer response.Body.Close()
	got := apiResponse{Code: response.StatusCode, Header: response.Header, Body: string(must(io.ReadAll(response.Body)))}
	if status != 0 && got.Code != status {
		c.Fatalf("%s as %s: got %d, expected %d: %s", request, c.secret, got.Code, status, got.Body)
	}
	_ = json.Unmarshal([]byte(got.Body), &got) // not every body is JSON
	return got
}

func encodeTask(text string) string {
	return string(must(json.Marshal(map[string]string{"text": text})))
}

// startTask starts a task, and returns the session's path.
func (c client) startTask(text string) string {
	c.Helper()
	return "/api/sessions/" + c.request(201, "POST /api/sessions", encodeTask(text)).Session
}

func approvalPath(session string) string {
	return strings.Replace(session, "sessions", "approvals", 1) + "/1.1"
}

// openEvents opens a stream at once, and reads it as it is ranged over.
func (c client) openEvents(path string, headers ...string) iter.Seq[errand.Event] {
	response, err := c.sendRequest("GET", path, nil, headers...) //nolint:bodyclose // the iterator does
	if err != nil || response.StatusCode != http.StatusOK {
		panic(fmt.Sprint(path, response, err))
	}
	return func(yield func(errand.Event) bool) {
		defer response.Body.Close()
		lines, id := bufio.NewScanner(response.Body), 0
		lines.Buffer(nil, 64<<20)
		for lines.Scan() {
			switch field, value, _ := strings.Cut(lines.Text(), ": "); field {
			case "id":
				id = must(strconv.Atoi(value))
			case "data":
				var event errand.Event
				if err := json.Unmarshal([]byte(value), &event); err != nil || event.Seq != id {
					c.Errorf("the event with the id %d is %s: %v", id, value, err)
				}
				if id = 0; !yield(event) {
					return
				}
			}
		}
	}
}

// waitForStatus follows a session until it is inactive, and asserts its status.
func (c client) waitForStatus(session, status string) apiResponse {
	c.Helper()
	for range c.openEvents(session + "/events") {
	}
	got := c.request(200, "GET "+session, "")
	if got.Status != status {
		c.Fatalf("the status is not %s: %s", status, got.Body)
	}
	return got
}

func (c client) assertContains(text string, parts ...string) {
	c.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			c.Fatalf("%q is not in %.2000s", part, text)
		}
	}
}

func (c client) waitUntil(description string, condition func() bool) {
	c.Helper()
	for limit := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			c.Fatal("timed out waiting until ", description)
		}
	}
}

// runInParallel calls do with each index below n, on concurrency goroutines.
func runInParallel(n, concurrency int, do func(i int)) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range concurrency {
		all.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	all.Wait()
}

// A modelFunc is a model that keeps nothing of its requests.
type modelFunc func(ctx context.Context, request *errand.Request, emit func(errand.Delta) bool) (errand.Message, error)

func (f modelFunc) Generate(ctx context.Context, request *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
	message, err := f(ctx, request, emit)
	return &errand.Reply{Message: message, Usage: errand.Usage{InputTokens: 7, OutputTokens: 3}}, err
}

func newScriptedModel(turn errandtest.Turn) errand.Model {
	return modelFunc(func(ctx context.Context, request *errand.Request, emit func(errand.Delta) bool) (errand.Message, error) {
		return must(errandtest.Always(turn).Generate(context.WithoutCancel(ctx), request, emit)).Message, nil
	})
}

func newEchoAgent() *errand.Agent {
	return &errand.Agent{Name: "shop", Model: newScriptedModel(errandtest.Echo())}
}

// newToolAgent calls a tool that is not idempotent, and then echoes.
func newToolAgent(act func(context.Context)) *errand.Agent {
	tool := errand.Func("send", "Sends.", func(ctx context.Context, _ struct{ To string }) (string, error) {
		act(ctx)
		return "sent", nil
	})
	echo := errandtest.Echo()
	return &errand.Agent{Name: "shop", Tools: []errand.Tool{tool}, Model: newScriptedModel(errandtest.ByStep(errandtest.Call("send", `{"To":"张三"}`), echo, echo, echo))}
}

func newApprovalAgent(calls *atomic.Int64) *errand.Agent {
	agent := newToolAgent(func(context.Context) { calls.Add(1) })
	agent.Tools[0].Confirm = "It cannot be taken back."
	return agent
}

// newBlockingAgent emits one delta, and completes the reply once release is closed. It counts the started replies.
func newBlockingAgent(release <-chan struct{}, startedCount *atomic.Int64) *errand.Agent {
	return &errand.Agent{Name: "shop", Model: modelFunc(func(ctx context.Context, _ *errand.Request, emit func(errand.Delta) bool) (errand.Message, error) {
		emit(errand.Delta{Text: "你好, "})
		startedCount.Add(1)
		select {
		case <-release:
			emit(errand.Delta{Text: "<world>"})
			return errand.Message{Text: "你好, <world>"}, nil
		case <-ctx.Done():
			return errand.Message{}, ctx.Err()
		}
	})}
}
