package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/readable"
	"github.com/errand/errand/internal/toolname"
)

const (
	maxRecentSessions = 256
	// Clients fail a call after ten elicitation rounds. At this limit the run stays paused, and a new call resumes it.
	maxElicitationRounds = 8
)

// ServeOptions configure session storage. With the zero value, the latest 256 sessions are kept in memory.
type ServeOptions struct {
	Version string
	New     func(ctx context.Context) (*errand.Session, error)
	// Load returns the session with the given id. It should reject the sessions of other agents.
	Load func(ctx context.Context, id string) (*errand.Session, error)
}

// Serve offers an agent as one tool, over a stream such as standard input and output, until the stream closes or ctx is done.
//
// A call that needs approval becomes an elicitation, if the client supports forms. Otherwise the run pauses.
// Nothing in a call's arguments, which the client's model writes, can approve anything.
func Serve(ctx context.Context, agent *errand.Agent, in io.Reader, out io.Writer, options ServeOptions) error {
	s := &server{agent: agent, options: options, serveCtx: ctx}
	defer s.close()
	name := toolname.Safe(cmp.Or(agent.Name, "errand"))
	mcp := sdk.NewServer(&sdk.Implementation{Name: name, Version: cmp.Or(options.Version, "dev")}, nil)
	description := cmp.Or(agent.Description, "An agent that does a task with its own tools, and answers in words.")
	sdk.AddTool(mcp, &sdk.Tool{Name: name, Description: description}, s.handleCall)
	return mcp.Run(ctx, &sdk.IOTransport{Reader: io.NopCloser(in), Writer: nopWriteCloser{out}, MaxLineLength: maxMessageBytes})
}

type nopWriteCloser struct{ io.Writer }

func (nopWriteCloser) Close() error { return nil }

type server struct {
	agent    *errand.Agent
	options  ServeOptions
	serveCtx context.Context

	mu     sync.Mutex
	recent []*servedSession
}

// A servedSession is a session and the state of its open elicitation.
type servedSession struct {
	session      *errand.Session
	requestState string // a single-use token that the response must echo
	roundCount   int
}

type toolInput struct {
	Task    string `json:"task,omitempty" jsonschema:"What to do, with all that the agent needs to know."`
	Session string `json:"session,omitempty" jsonschema:"An earlier result's session: with a task to follow up, or alone to go on after a pause."`
}

// A toolOutput is the structured content of a result.
type toolOutput struct {
	Status  errand.Status     `json:"status"`
	Session string            `json:"session"`
	Answer  any               `json:"answer,omitempty"`
	Pending []errand.Approval `json:"pending,omitempty"`
}

func (s *server) handleCall(ctx context.Context, request *sdk.CallToolRequest, in toolInput) (*sdk.CallToolResult, any, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.serveCtx, cancel)()
	c, rounds, err := s.findSession(ctx, request, in)
	if err != nil {
		return nil, nil, err
	}
	dismissed := false
	if rounds > 0 {
		in.Task = "" // the client repeats its arguments with its answers
		if dismissed, err = recordDecisions(ctx, c.session, request); err != nil {
			return nil, nil, err
		}
	}
	result, err := s.runTask(ctx, request, c.session, in.Task)
	if errors.Is(err, errand.ErrPaused) && in.Task != "" && in.Session != "" && !isLatestTask(c.session, in.Task) {
		return nil, nil, errors.New("this session waits for approval, so it took no new task; call again with the session alone")
	}
	if errors.Is(err, errand.ErrPaused) && supportsFormElicitation(request) && !dismissed && rounds < maxElicitationRounds {
		s.mu.Lock()
		defer s.mu.Unlock()
		c.requestState, c.roundCount = rand.Text(), rounds+1
		return &sdk.CallToolResult{InputRequests: buildInputRequests(result.Pending), RequestState: c.requestState}, nil, nil
	}
	if !errors.Is(err, errand.ErrBusy) {
		_ = c.session.Close() // its Python is rebuilt from the log if it is needed again
	}
	return s.buildResult(c.session, result, err), nil, nil
}

// isLatestTask reports whether task is the session's latest.
func isLatestTask(session *errand.Session, task string) bool {
	for _, event := range slices.Backward(session.Events(0)) {
		if event.Type == errand.EventTask && event.Place == "" {
			return event.Message.Text == task
		}
	}
	return false
}

// findSession returns the call's session and, if the call answers an elicitation, the number of rounds so far.
func (s *server) findSession(ctx context.Context, request *sdk.CallToolRequest, in toolInput) (c *servedSession, rounds int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := request.Params.RequestState
	for _, c := range s.recent {
		if state != "" && c.requestState == state {
			c.requestState = ""
			return c, c.roundCount, c.session.Refresh(ctx)
		}
		if state == "" && c.session.ID == in.Session {
			return c, 0, c.session.Refresh(ctx)
		}
	}
	c = new(servedSession)
	switch {
	case state != "":
		err = errors.New("this request for approval is no longer open")
	case in.Session != "" && s.options.Load == nil:
		err = fmt.Errorf("there is no session %q", in.Session)
	case in.Session != "":
		c.session, err = s.options.Load(ctx, in.Session)
	case strings.TrimSpace(in.Task) == "":
		err = errors.New("give a task")
	case s.options.New != nil:
		c.session, err = s.options.New(ctx)
	default:
		c.session = errand.NewSession()
	}
	if err != nil {
		return nil, 0, err
	}
	if s.recent = append(s.recent, c); len(s.recent) > maxRecentSessions {
		s.recent = slices.Delete(s.recent, 0, 1) // a session closes itself when it is collected
	}
	return c, 0, nil
}

func (s *server) runTask(ctx context.Context, request *sdk.CallToolRequest, session *errand.Session, task string) (errand.Result, error) {
	agent := *s.agent
	if token := request.Params.GetProgressToken(); token != nil {
		agent.OnEvent = func(ctx context.Context, event errand.Event) {
			if s.agent.OnEvent != nil {
				s.agent.OnEvent(ctx, event)
			}
			if event.Type == errand.EventStarted {
				progress := &sdk.ProgressNotificationParams{ProgressToken: token, Progress: float64(event.Seq), Message: event.Call.Name}
				_ = request.Session.NotifyProgress(ctx, progress) // progress is optional
			}
		}
	}
	if task == "" {
		return agent.In(session).Resume(ctx)
	}
	return agent.In(session).Run(ctx, task)
}

func (s *server) buildResult(session *errand.Session, result errand.Result, err error) *sdk.CallToolResult {
	structured := toolOutput{Status: result.Status, Session: session.ID, Pending: result.Pending}
	if structured.Answer = result.Answer; s.agent.Schema != nil && err == nil {
		structured.Answer = json.RawMessage(result.Answer)
	}
	text := result.Answer
	switch {
	case errors.Is(err, errand.ErrPaused):
		text = "The task is not done: it waits for a person.\n"
		for _, request := range result.Pending {
			text += describeApproval(request) + "\n"
		}
		text += fmt.Sprintf("They can decide with `errand approve %s` or `errand deny %[1]s`. Then call again with only session=%[1]s.", session.ID)
	case err != nil:
		text = strings.TrimSpace(fmt.Sprintf("The task is not done: %s (session %s).\n%s", err, session.ID, result.Answer))
	}
	return &sdk.CallToolResult{
		Content:           []sdk.Content{&sdk.TextContent{Text: text}},
		StructuredContent: structured,
		IsError:           err != nil && !errors.Is(err, errand.ErrPaused),
	}
}

func (s *server) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.recent {
		_ = c.session.Close()
	}
}

func describeApproval(request errand.Approval) string {
	if request.Question {
		return readable.Line(request.Reason)
	}
	return fmt.Sprintf("Run %s with %s? %s", request.Tool, readable.Line(string(readable.JSON(request.Args))), readable.Line(request.Reason))
}

// formatDiff returns the lines of diff, with their invisible characters escaped, to append to a form's message.
func formatDiff(diff string) string {
	var text strings.Builder
	for line := range strings.Lines(diff) {
		text.WriteString("\n" + readable.Line(strings.TrimSuffix(line, "\n")))
	}
	return text.String()
}

func supportsFormElicitation(request *sdk.CallToolRequest) bool {
	client := request.ClientCapabilities()
	return client != nil && client.Elicitation != nil && (client.Elicitation.Form != nil || client.Elicitation.URL == nil)
}

func buildInputRequests(pending []errand.Approval) sdk.InputRequestMap {
	requests := sdk.InputRequestMap{}
	for _, request := range pending {
		schema := `{"type":"object","properties":{}}`
		if request.Question {
			schema = `{"type":"object","properties":{"answer":{"type":"string"}},"required":["answer"]}`
		}
		requests[string(request.Place)] = &sdk.ElicitParams{Mode: "form", Message: describeApproval(request) + formatDiff(request.Diff), RequestedSchema: json.RawMessage(schema)}
	}
	return requests
}

// recordDecisions logs the responses to elicitations. A dismissed elicitation leaves its call pending.
func recordDecisions(ctx context.Context, session *errand.Session, request *sdk.CallToolRequest) (dismissed bool, err error) {
	by := "MCP client"
	if client := request.ClientInfo(); client != nil {
		by += " " + client.Name
	}
	for _, pending := range session.Pending() {
		answer, ok := request.Params.InputResponses[string(pending.Place)].(*sdk.ElicitResult)
		if !ok || answer.Action != "accept" && answer.Action != "decline" {
			dismissed = true
			continue
		}
		text, _ := answer.Content["answer"].(string)
		err := session.Decide(ctx, pending.Place, errand.Decision{Approved: answer.Action == "accept", By: by, Text: text})
		if err != nil && !errors.Is(err, errand.ErrDecided) {
			return false, err
		}
	}
	return dismissed, nil
}
