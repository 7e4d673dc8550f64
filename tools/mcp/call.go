package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand"
)

const (
	maxInputRounds = 10
	cancelTimeout  = 2 * time.Second
	// pausedRequestTimeout is how long a request stays open while its run is paused on a question from an older server.
	pausedRequestTimeout = 30 * time.Minute
	// eventCheckpoint is the type of the event whose data is a checkpoint.
	eventCheckpoint errand.EventType = "mcp_checkpoint"
)

// A checkpoint is the logged progress of a call whose server requested input. Other calls log none.
type checkpoint struct {
	// InFlight reports that a request was sent after the last input_required result, and so must not be sent again.
	InFlight      bool                `json:"in_flight,omitempty"`
	InputRequests sdk.InputRequestMap `json:"input_requests,omitempty"`
	RequestState  string              `json:"request_state,omitempty"`
	Round         int                 `json:"round"`
	QuestionCount int                 `json:"question_count"`
	DeclineNotice string              `json:"decline_notice,omitempty"`
}

// A toolCall is one entry into a tool's handler. After a pause or a crash, the handler is entered again.
type toolCall struct {
	questioner
	key callKey
	// checkpoint is the latest one in the log, or nil.
	checkpoint *checkpoint
}

type callKey struct {
	sessionID string
	path      errand.CallPath
}

func newToolCall(ctx context.Context, serverName string) (*toolCall, error) {
	call := &toolCall{questioner: questioner{scope: errand.ScopeFrom(ctx), serverName: serverName}}
	if call.scope == nil {
		return call, nil
	}
	call.key = callKey{call.scope.Session().ID, call.scope.Path()}
	for _, event := range slices.Backward(call.scope.Session().Events(0)) {
		if event.Place == call.key.path && event.Type == errand.EventStarted {
			break
		}
		if event.Place == call.key.path && event.Type == eventCheckpoint {
			if err := json.Unmarshal(event.Data, &call.checkpoint); err != nil {
				return nil, fmt.Errorf("decode event %d: %w", event.Seq, err)
			}
			call.questionCount, call.declineNotice = call.checkpoint.QuestionCount, call.checkpoint.DeclineNotice
			break
		}
	}
	return call, nil
}

func (c *toolCall) saveCheckpoint(ctx context.Context, next checkpoint) error {
	next.QuestionCount, next.DeclineNotice = c.questionCount, c.declineNotice
	if c.checkpoint = &next; c.scope == nil {
		return nil
	}
	return c.scope.Record(ctx, eventCheckpoint, next)
}

func (c *toolCall) currentRound() int {
	if c.checkpoint == nil {
		return 0
	}
	return c.checkpoint.Round
}

// addDeclineNotice adds the reason for a declined form, if there was one, to the call's output or error.
func (c *toolCall) addDeclineNotice(output errand.Output, err error) (errand.Output, error) {
	switch {
	case c.declineNotice == "" || errors.Is(err, errand.ErrPaused):
	case err != nil:
		err = fmt.Errorf("%w\n%s", err, c.declineNotice)
	default:
		if len(output.Value) > 0 {
			output.Warning = c.declineNotice // Python gets only Value
		}
		output.Text = strings.TrimSpace(cmp.Or(output.Text, string(output.Value)) + "\n" + c.declineNotice)
	}
	return output, err
}

// runCall calls a tool, and puts the server's questions to the user. It returns [errand.ErrPaused] if one is unanswered.
//
// From protocol revision 2026-07-28, a server returns an input_required result and the client repeats the request with the
// answers, so the call can continue in any process. An older server sends its question while the request is open.
func (c *Client) runCall(ctx context.Context, call *toolCall, params sdk.CallToolParams) (*sdk.CallToolResult, error) {
	for {
		request, err := c.startOrResumeRequest(ctx, call, params)
		if err != nil {
			return nil, err
		}
		result, err := c.waitForResult(ctx, call, request)
		if err != nil || !result.NeedsInput() && result.InputRequests == nil {
			return result, err
		}
		if call.currentRound() == maxInputRounds {
			return nil, fmt.Errorf("the MCP server %s requested input more than %d times in one call", c.Name, maxInputRounds)
		}
		next := checkpoint{InputRequests: result.InputRequests, RequestState: result.RequestState, Round: call.currentRound() + 1}
		if err := call.saveCheckpoint(ctx, next); err != nil {
			return nil, err
		}
	}
}

func (c *Client) startOrResumeRequest(ctx context.Context, call *toolCall, params sdk.CallToolParams) (*openRequest, error) {
	if saved := call.checkpoint; saved != nil && saved.InFlight {
		if request := c.requests.resume(call.key); request != nil {
			return request, nil
		}
		return nil, fmt.Errorf("the request to the MCP server %s ended while the run was stopped, so its outcome is unknown; "+
			"check whether it took effect before calling again", c.Name)
	} else if saved != nil {
		params.RequestState, params.InputResponses = saved.RequestState, sdk.InputResponseMap{}
		for _, id := range slices.Sorted(maps.Keys(saved.InputRequests)) {
			elicitation, ok := saved.InputRequests[id].(*sdk.ElicitParams)
			if !ok {
				return nil, fmt.Errorf("the MCP server %s requested sampling or roots, which are not supported", c.Name)
			}
			response, err := call.elicit(ctx, elicitation)
			if err != nil {
				return nil, err
			}
			params.InputResponses[id] = response
		}
		if err := call.saveCheckpoint(ctx, checkpoint{InFlight: true, Round: saved.Round}); err != nil {
			return nil, err
		}
	}
	return c.requests.start(call.key, func(ctx context.Context) (*sdk.CallToolResult, error) { return c.callTool(ctx, &params) }), nil
}

// waitForResult answers the questions that arrive while request is open. After ErrPaused the request stays open.
func (c *Client) waitForResult(ctx context.Context, call *toolCall, request *openRequest) (_ *sdk.CallToolResult, err error) {
	defer func() {
		if errors.Is(err, errand.ErrPaused) {
			c.requests.pause(request)
		} else {
			c.requests.remove(request)
		}
	}()
	for {
		if request.current == nil {
			select {
			case request.current = <-request.elicitations:
			case <-request.done:
				return request.result, request.err
			case <-ctx.Done():
				request.cancel()
				<-request.done
				return request.result, request.err
			}
			if err := call.saveCheckpoint(ctx, checkpoint{InFlight: true, Round: call.currentRound()}); err != nil {
				return nil, err
			}
		}
		response, err := call.elicit(ctx, request.current.params)
		if err != nil {
			return nil, err
		}
		request.current.response <- response
		request.current = nil
	}
}

// An openRequest is a tools/call request that can outlive the handler that sent it.
type openRequest struct {
	key          callKey
	cancel       context.CancelFunc
	elicitations chan *elicitation
	current      *elicitation // the one that the user is answering
	expiry       *time.Timer  // set while the run is paused; guarded by requestSet.mu

	done   chan struct{} // closed once result and err are set
	result *sdk.CallToolResult
	err    error
}

type elicitation struct {
	params   *sdk.ElicitParams
	response chan *sdk.ElicitResult
}

// A requestSet holds a client's open requests.
type requestSet struct {
	mu       sync.Mutex
	requests []*openRequest
}

func (s *requestSet) start(key callKey, send func(context.Context) (*sdk.CallToolResult, error)) *openRequest {
	ctx, cancel := context.WithCancel(context.Background())
	request := &openRequest{key: key, cancel: cancel, elicitations: make(chan *elicitation), done: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
	go func() {
		defer close(request.done)
		request.result, request.err = send(ctx)
	}()
	return request
}

func (s *requestSet) pause(request *openRequest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	request.expiry = time.AfterFunc(pausedRequestTimeout, func() { s.remove(request) })
}

// resume returns the paused request of a call, or nil.
func (s *requestSet) resume(key callKey) *openRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		if request.key == key && request.expiry != nil && request.expiry.Stop() {
			return request
		}
	}
	return nil
}

func (s *requestSet) remove(request *openRequest) {
	request.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = slices.DeleteFunc(s.requests, func(other *openRequest) bool { return other == request })
}

// cancelAll cancels every request. It first cancels the questions of paused requests, or the server would keep waiting for them.
func (s *requestSet) cancelAll() {
	ctx, cancel := context.WithTimeout(context.Background(), cancelTimeout)
	defer cancel()
	s.mu.Lock()
	requests := s.requests
	s.requests = nil
	paused := slices.DeleteFunc(slices.Clone(requests), func(request *openRequest) bool { return request.expiry == nil || !request.expiry.Stop() })
	s.mu.Unlock()
	for _, request := range paused {
		request.current.response <- &sdk.ElicitResult{Action: actionCancel}
		select {
		case <-request.done:
		case <-ctx.Done():
		}
	}
	for _, request := range requests {
		request.cancel()
	}
}

// findRecipient returns an unfinished request, or nil if there is none or if they belong to several sessions.
// An older server's question does not identify its request, and must not reach another session's user.
func (s *requestSet) findRecipient() (recipient *openRequest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		select {
		case <-request.done:
			continue
		default:
		}
		if recipient != nil && recipient.key.sessionID != request.key.sessionID {
			return nil
		}
		recipient = request
	}
	return recipient
}

// routeElicitation handles an elicitation/create request. It cancels one that has no recipient.
func (s *requestSet) routeElicitation(ctx context.Context, incoming *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
	question := &elicitation{incoming.Params, make(chan *sdk.ElicitResult, 1)}
	request := s.findRecipient()
	if request == nil {
		return &sdk.ElicitResult{Action: actionCancel}, nil
	}
	for outbox := request.elicitations; ; outbox = nil {
		select {
		case outbox <- question:
		case response := <-question.response:
			return response, nil
		case <-request.done:
			return &sdk.ElicitResult{Action: actionCancel}, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
