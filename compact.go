package errand

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand/internal/replyparser"
	"github.com/errand/errand/internal/textutil"
	"github.com/errand/errand/internal/transcript"
	"github.com/errand/errand/internal/truncate"
)

const (
	minWindowTokens = 1000
	// assumedWindowTokens sizes the summary that [Runner.Compact] requests if the model's window is unknown.
	assumedWindowTokens = 32_000
)

// Compact replaces the conversation, in later requests, with a summary that the model writes. The log keeps every event.
// It reports whether there was anything to summarize. On error the conversation is unchanged.
func (r Runner) Compact(ctx context.Context) (compacted bool, err error) {
	if r.session == nil {
		return false, nil
	}
	err = r.session.Exclusive(ctx, func(ctx context.Context) error {
		top := r.session.conversation("")
		if top.summarized == len(top.entries) {
			return nil
		}
		if top.pendingCalls() != nil {
			return cmp.Or(r.session.checkNotPaused(), errors.New("the last task has unfinished calls; resume or cancel it first"))
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		agent := *r.agent
		agent.MaxTokens, agent.MaxCost = 0, 0 // they are the limits of a task
		x := &execution{session: r.session, topAgent: &agent, cancel: cancel, stream: eventStream{onEvent: agent.OnEvent}}
		defer x.stream.open(ctx, cancel)()
		run, err := newAgentRun(ctx, x, &agent, nil, "")
		if err == nil {
			err = run.logSummary(ctx, top.entries[top.summarized:], false)
		}
		compacted = err == nil
		return err
	})
	return compacted, err
}

// contextWindowTokens returns the smallest window that the agent, the provider or ErrContextFull gave, or zero if none did.
func (b *requestBuilder) contextWindowTokens() int {
	window := b.agent.ContextWindow
	for _, other := range []int{b.state.contextWindow, b.overflowWindow} {
		if other > 0 && (window <= 0 || other < window) {
			window = other
		}
	}
	return max(window, 0)
}

// maxResultChars returns how many characters of a result the model sees. In a small window one result must not fill it.
func (b *requestBuilder) maxResultChars() int {
	window := b.contextWindowTokens()
	if window == 0 {
		return MaxShownChars
	}
	return min(MaxShownChars, max(window, minWindowTokens)/2)
}

func (b *requestBuilder) isNearlyFull() bool {
	window := b.contextWindowTokens()
	return window > 0 && b.tokenCount > window*4/5
}

// selectEntriesToSummarize returns the older entries, or nil. A reply and its results are one entry, so they are never separated.
func (b *requestBuilder) selectEntriesToSummarize() []*entry {
	state, window := b.state, b.contextWindowTokens()
	firstKept := len(state.entries) - 1
	if firstKept < state.summarized {
		return nil
	}
	for budget := window/4 - b.estimateEntryTokens(state.entries[firstKept]); firstKept > state.summarized; firstKept-- {
		if budget -= b.estimateEntryTokens(state.entries[firstKept-1]); budget < 0 {
			break
		}
	}
	if first := state.entries[firstKept]; first.kind == EventReply && b.estimateEntryTokens(first) > window/2 {
		firstKept++ // the latest reply and its results do not fit even alone
	}
	older := state.entries[state.summarized:firstKept]
	if len(older) == 0 || len(older) == 1 && older[0] == state.task {
		return nil
	}
	return older
}

func (b *requestBuilder) estimateEntryTokens(e *entry) int {
	tokens := estimateTokens(len(e.text) + len(strings.Join(e.listInstructions(), "")))
	if e.message != nil {
		tokens += estimateMessageTokens(e.message)
	}
	for _, call := range e.calls {
		tokens += estimateMessageTokens(&Message{Text: truncate.Head(call.output.String(), b.maxResultChars()), Images: call.output.Images})
	}
	return tokens
}

// recoverFromOverflow handles ErrContextFull: it lowers the assumed window, and compacts the history.
func (r *agentRun) recoverFromOverflow(ctx context.Context, overflow error) error {
	b := &r.requests
	rejectedTokens := b.tokenCount
	window := rejectedTokens
	if known := b.contextWindowTokens(); known > 0 {
		window = min(window, known)
	}
	b.overflowWindow = max(minWindowTokens, window*3/4)
	compacted, err := r.compactHistory(ctx)
	if err == nil {
		err = b.update(ctx)
	}
	if err == nil && !compacted && b.tokenCount >= rejectedTokens {
		return fmt.Errorf("%w; shorten the task or the instructions, use fewer tools, or choose a model with a larger window", overflow)
	}
	return err
}

// compactHistory logs a summary that replaces the older entries, and reports whether there were any.
func (r *agentRun) compactHistory(ctx context.Context) (bool, error) {
	older := r.requests.selectEntriesToSummarize()
	if older == nil {
		return false, nil
	}
	if err := r.logSummary(ctx, older, true); err != nil {
		return false, err
	}
	r.requests.renderedCount = 0
	return true, r.requests.update(ctx)
}

// logSummary requests a summary of entries, one chunk of the transcript at a time, and logs it. If the model gives no
// complete one, it logs an abridged transcript if mayAbridge is set, so that a run does not fail, and otherwise returns an error.
func (r *agentRun) logSummary(ctx context.Context, entries []*entry, mayAbridge bool) error {
	startTime, window := time.Now(), cmp.Or(r.requests.contextWindowTokens(), assumedWindowTokens)
	maxBytes, summary, usage := min(window/8*bytesPerToken, 3*MaxShownChars), r.state.summary, Usage{}
	for _, chunk := range transcript.Split(listTranscriptLines("", entries), window/2*bytesPerToken) {
		prompt := textutil.JoinParagraphs(summary, chunk, fmt.Sprintf(summaryPrompt, maxBytes/8))
		if summary = r.requestSummary(ctx, prompt, maxBytes, &usage); summary == "" {
			break
		}
	}
	if ctx.Err() != nil || summary == "" && !mayAbridge {
		r.logUsage(ctx, usage)
		return cmp.Or(ctx.Err(), errors.New("the model gave no complete summary, so the conversation is unchanged"))
	}
	if summary == "" {
		summary = transcript.Abridge(listTranscriptLines(r.state.summary, entries), maxBytes)
	}
	nextSeq := json.RawMessage(strconv.Itoa(entries[len(entries)-1].seq + 1))
	return r.logEvent(ctx, &Event{Type: EventSummary, Text: summary, Usage: &usage, Duration: time.Since(startTime), Data: nextSeq})
}

// requestSummary returns "" if the reply is missing, truncated, or over twice maxBytes. It adds to usage.
func (r *agentRun) requestSummary(ctx context.Context, prompt string, maxBytes int, usage *Usage) string {
	if r.checkTokenLimit(usage.Total()+estimateTokens(len(prompt)+maxBytes)) != nil {
		return ""
	}
	size := 0
	reply, err := r.callModel(ctx, &Request{Messages: []Message{{Role: RoleUser, Text: prompt}}}, estimateTokens(len(prompt)), func(delta Delta) bool {
		if size += len(delta.Text); delta.Restart {
			size = len(delta.Text)
		}
		return size < 8*maxBytes // the text may begin with reasoning
	})
	if err != nil || reply == nil {
		return ""
	}
	*usage = usage.Add(reply.Usage)
	summary, _ := replyparser.SplitReasoning(reply.Message.Text)
	if reply.Truncated || size >= 8*maxBytes || len(summary) > 2*maxBytes || len(reply.Message.Calls) > 0 {
		return ""
	}
	return strings.TrimSpace(summary)
}

// listTranscriptLines lists the entries as plain text. The preamble, if any, has the precedence of the user's lines.
func listTranscriptLines(preamble string, entries []*entry) []transcript.Line {
	lines := []transcript.Line{{Text: preamble, FromUser: true}}
	add := func(text string) { lines = append(lines, transcript.Line{Text: text}) }
	for _, e := range entries {
		switch {
		case e.kind == EventTask && e.followsWithdrawn:
			lines = append(lines, transcript.Line{Text: withdrawnPrompt + "\nUser: " + e.message.Text, FromUser: true})
		case e.kind == EventTask, e.kind == EventFeedback && e.message != nil:
			lines = append(lines, transcript.Line{Text: "User: " + e.message.Text, FromUser: true})
		case e.kind == EventFeedback:
			add("System: " + e.text)
		case e.message.Text != "" && !e.inline:
			add("You: " + e.message.Text)
		}
		for _, call := range e.calls {
			add("You called " + call.call.Name + " " + string(call.call.Args))
			add("Result: " + truncate.Head(call.output.String(), MaxShownChars))
		}
	}
	return lines
}

// quoteEarlierTasks returns the summarized tasks verbatim, as far as they fit in a third of the window.
// The first and the latest come first, since they most often hold standing instructions.
func (b *requestBuilder) quoteEarlierTasks() string {
	tasks := slices.DeleteFunc(slices.Clone(b.state.entries[:b.state.summarized]), func(e *entry) bool { return e.kind != EventTask })
	quotes, budget := make([]string, len(tasks)), min(cmp.Or(b.contextWindowTokens(), assumedWindowTokens)/3*bytesPerToken, 5*MaxShownChars)
	for n := range tasks {
		i := (len(tasks) - n) % len(tasks)
		next := b.state.task
		if i+1 < len(tasks) {
			next = tasks[i+1]
		}
		if text := tasks[i].message.Text; tasks[i] != b.state.task && len(text) <= budget {
			if quotes[i], budget = "User: "+text, budget-len(text)-10; next.followsWithdrawn {
				quotes[i] += "\n(That task was withdrawn.)"
			}
		}
	}
	if quoted := textutil.JoinParagraphs(quotes...); quoted != "" {
		return "Earlier messages from the user, verbatim. Their standing instructions still apply:\n\n" + quoted + "\n\n(End of the earlier messages.)"
	}
	return ""
}
