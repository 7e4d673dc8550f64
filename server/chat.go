package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

func (s *Server) describeModel(agent *AgentConfig) object {
	return object{"id": agent.name(), "object": "model", "created": s.started.Unix(), "owned_by": "errand"}
}

func (s *Server) listModels(c *apiRequest) error {
	var models []object
	for _, agent := range s.agents {
		models = append(models, s.describeModel(agent))
	}
	return c.writeJSON(http.StatusOK, object{"object": "list", "data": models})
}

func (s *Server) getModel(c *apiRequest) error {
	agent, err := s.findAgentByName(c.PathValue("model"))
	if err != nil {
		return err
	}
	return c.writeJSON(http.StatusOK, s.describeModel(agent))
}

func (s *Server) createChatCompletion(c *apiRequest) error {
	var in chatRequest
	body, err := s.decodeBody(c, &in, false)
	if err != nil {
		return err
	}
	if err := in.validate(); err != nil {
		return err
	}
	if c.agent, err = s.findAgentByName(in.Model); err != nil {
		return err
	}
	release, err := s.acquireStreamSlot(c.token.Name)
	if err != nil {
		return err
	}
	defer release()
	out := &completion{model: in.Model, created: time.Now().Unix()}
	if in.isUtilityPrompt() {
		out.id = "chatcmpl-" + rand.Text()
		return s.writeCompletion(c, &in, out, func() error { return s.answerUtilityPrompt(c, &in, out) })
	}
	receipt, err := s.submitChatTurn(c, &in, body)
	if err != nil {
		return err
	}
	c.w.Header().Set("Errand-Session", receipt.Session)
	// Without this header OpenAI's clients retry a failed request, and the task would run twice.
	c.w.Header().Set("X-Should-Retry", "false")
	out.id = fmt.Sprintf("chatcmpl-%s-%d", receipt.Session, receipt.Seq)
	err = s.writeCompletion(c, &in, out, func() error { return s.waitForCompletion(c, &in, receipt, out) })
	// A client that sent an Idempotency-Key can reconnect to its task, and a stopping server suspends its runs.
	disconnected := c.Context().Err() != nil || out.stream != nil && out.stream.broken
	if disconnected && c.Header.Get("Idempotency-Key") == "" && !s.stopping.Load() {
		s.cancelAbandonedTask(context.WithoutCancel(c.Context()), receipt)
	}
	return err
}

// cancelAbandonedTask cancels the task of a disconnected client, unless it has ended or paused.
func (s *Server) cancelAbandonedTask(ctx context.Context, receipt store.Receipt) {
	session, err := s.db.Load(ctx, receipt.Session)
	if err != nil || findLastTaskSeq(session) != receipt.Seq {
		return
	}
	if info, err := s.db.Info(ctx, session.ID); err != nil || !isActive(info) {
		return
	}
	if err := s.db.Cancel(ctx, session.ID); err != nil {
		s.log.Error("cannot cancel the task of a disconnected client", "session", session.ID, "error", err)
		return
	}
	s.log.Info("cancelled", "session", session.ID, "by", "disconnection")
	s.publishChange(ctx, session.ID)
}

// writeCompletion calls generate, which fills out, and writes the response as one object or as a stream.
func (s *Server) writeCompletion(c *apiRequest, in *chatRequest, out *completion, generate func() error) error {
	if in.Stream {
		return s.streamCompletion(c, in, out, generate)
	}
	if err := generate(); err != nil {
		return err
	}
	response := out.buildEnvelope("chat.completion", object{
		"index": 0, "message": object{"role": "assistant", "content": out.content}, "finish_reason": out.finishReason,
	})
	response["usage"] = out.buildUsage()
	return c.writeJSON(http.StatusOK, response)
}

func (s *Server) streamCompletion(c *apiRequest, in *chatRequest, out *completion, generate func() error) error {
	out.stream = newEventStream(c.w)
	err := out.sendDelta(object{"role": "assistant", "content": ""}, nil)
	if err == nil {
		err = generate()
	}
	switch {
	case out.stream.broken || c.Context().Err() != nil:
	case err != nil:
		_ = out.stream.send(0, object{"error": s.toAPIError(c, err)})
	default:
		_ = out.sendDelta(object{"content": out.content}, nil)
		_ = out.sendDelta(object{}, out.finishReason)
		if in.StreamOptions.IncludeUsage {
			last := out.buildEnvelope("chat.completion.chunk")
			last["usage"] = out.buildUsage()
			_ = out.stream.send(0, last)
		}
		_ = out.stream.write("data: [DONE]\n\n")
	}
	return nil
}

// submitChatTurn sends the last message to the session that produced the earlier ones. If there is none, or it has had another
// task since, a new session gets the whole transcript. The receipt identifies the task whose outcome is the response.
func (s *Server) submitChatTurn(c *apiRequest, in *chatRequest, body []byte) (store.Receipt, error) {
	ctx := c.Context()
	last := len(in.Messages) - 1
	known, err := s.db.FindReceipt(ctx, s.buildConversationKey(c, in, in.Messages[:last]))
	if err != nil {
		return store.Receipt{}, err
	}
	var session *errand.Session
	if known != nil {
		if session, err = s.db.Load(ctx, known.Session); err != nil && !errors.Is(err, store.ErrNotFound) {
			return store.Receipt{}, err
		}
	}
	if session == nil || known.Seq != findLastTaskSeq(session) {
		return s.submitTask(c, "", buildTranscriptTask(in.Messages), body)
	}
	message := in.Messages[last].Content
	if pending := session.Pending(); len(pending) > 0 {
		// The question may be newer than the reply that the message responds to. Then the response shows it.
		if pending[0].Question && strings.TrimSpace(in.Messages[last-1].Content.text) == strings.TrimSpace(pending[0].Reason) {
			return *known, s.recordDecision(c, session, pending[0].Place, errand.Decision{Approved: true, Text: message.text})
		}
		return *known, nil
	}
	receipt, err := s.submitTask(c, session.ID, &taskRequest{Text: message.text, Images: message.images}, body)
	if errors.Is(err, errand.ErrBusy) {
		return store.Receipt{}, newAPIError(http.StatusConflict, "busy", "the agent is still at work on the last message; send this one again in a moment")
	}
	return receipt, err
}

// A completion is the answer to one chat request.
type completion struct {
	id, model string
	created   int64
	stream    *eventStream // nil unless it is streamed

	content, finishReason string
	usage                 errand.Usage
	reasoningOpen         bool // deltas were streamed, and the separator after them was not
}

var errNextTask = errors.New("the next task has begun")

// waitForCompletion waits for the task to end or pause.
func (s *Server) waitForCompletion(c *apiRequest, in *chatRequest, receipt store.Receipt, out *completion) error {
	var end *errand.Event
	w := sessionWatcher{Server: s, id: receipt.Session, lastSeq: receipt.Seq, flush: out.flush, send: func(event *errand.Event) error {
		switch {
		case event.Place != "":
			return nil
		case event.Type == errand.EventTask:
			return errNextTask
		case event.Type == errand.EventEnd:
			end = event
		}
		return out.streamReasoning(event)
	}}
	ctx := c.Context()
	if err := w.run(ctx); err != nil && !errors.Is(err, errNextTask) {
		return err
	}
	if end == nil {
		return errors.New("the task has no end in the log")
	}
	out.content, out.finishReason = in.Stop.truncate(cmp.Or(end.Text, end.AnswerText())), "stop"
	if end.Usage != nil {
		out.usage = *end.Usage
	}
	switch end.Status {
	case errand.StatusFailed, errand.StatusCancelled:
		return newAPIError(http.StatusInternalServerError, "run_"+string(end.Status), "the run ended without an answer: %s", end.Error)
	case errand.StatusLimit:
		out.finishReason = "length"
	case errand.StatusUnverified: // the protocol has no field for this, and a note would break a JSON answer
		if !bytes.HasPrefix(end.Answer, []byte(`"`)) {
			return newAPIError(http.StatusInternalServerError, "run_unverified", "%s. It was: %s", end.Error, end.Answer)
		}
		out.content += "\n\n(Do not rely on this: " + end.Error + ".)"
	case errand.StatusPaused:
		session, err := s.db.Load(ctx, receipt.Session)
		if err != nil {
			return err
		}
		out.content = formatPause(session)
	}
	answered := append(in.Messages, chatMessage{Role: "assistant", Content: messageContent{text: out.content}})
	return s.db.SaveReceipt(context.WithoutCancel(ctx), s.buildConversationKey(c, in, answered), receipt)
}

func formatPause(session *errand.Session) string {
	pending := session.Pending()
	if len(pending) > 0 && pending[0].Question {
		return pending[0].Reason
	}
	var text strings.Builder
	fmt.Fprintf(&text, "This is waiting for approval (session %s).\n", session.ID)
	for _, request := range pending {
		fmt.Fprintf(&text, "\n- %s: %s", request.Tool, request.Reason)
	}
	return text.String() + "\n\nIt goes on once an approver has decided. Write again after that to learn the outcome."
}

// streamReasoning streams deltas as reasoning_content, since a reply is not known to be the answer until it ends, and content cannot be retracted.
func (o *completion) streamReasoning(event *errand.Event) error {
	switch {
	case o.stream == nil:
	case event.Type == errand.EventText, event.Type == errand.EventReasoning:
		o.reasoningOpen = true
		return o.sendDelta(object{"reasoning_content": event.Text}, nil)
	case o.reasoningOpen && endsPartialReply(event, ""):
		o.reasoningOpen = false
		return o.sendDelta(object{"reasoning_content": "\n\n"}, nil)
	}
	return nil
}

func (o *completion) flush() error {
	if o.stream == nil {
		return nil
	}
	return o.stream.flush()
}

func (o *completion) sendDelta(delta object, finish any) error {
	return o.stream.send(0, o.buildEnvelope("chat.completion.chunk", object{"index": 0, "delta": delta, "finish_reason": finish}))
}

func (o *completion) buildEnvelope(kind string, choices ...object) object {
	return object{"id": o.id, "object": kind, "created": o.created, "model": o.model, "choices": append([]object{}, choices...)}
}

func (o *completion) buildUsage() object {
	return object{
		"prompt_tokens": o.usage.InputTokens, "completion_tokens": o.usage.OutputTokens, "total_tokens": o.usage.Total(),
		"prompt_tokens_details": object{"cached_tokens": o.usage.CachedTokens},
	}
}
