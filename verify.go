package errand

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/replyparser"
	"github.com/errand/errand/internal/smallmodel"
	"github.com/errand/errand/internal/textutil"
	"github.com/errand/errand/internal/truncate"
)

const (
	// maxClassificationBytes bounds the reply of one word, with any reasoning before it.
	maxClassificationBytes = 4096
	// maxNestedResultBytes bounds what the result of a call within a block adds to the evidence.
	maxNestedResultBytes = 4096
	// maxNestedResults bounds the calls whose results the feedback on an answer can quote.
	maxNestedResults = 12
)

// verifyAnswer returns feedback for the first unsupported answer of a task, and an error that wraps ErrUnverified for a later one.
func (r *agentRun) verifyAnswer(ctx context.Context, reply *entry, final *Output) (feedback *Event, err error) {
	entries := r.state.entries[slices.Index(r.state.entries, r.state.task):]
	if r.requests.smallModel == nil { // a capable model has seen the warning, unless its code passed the result on
		entries = []*entry{reply}
	}
	if name := findUnverifiedAgent(entries); name != "" {
		return nil, fmt.Errorf("%w: it rests on an unverified answer of %s", ErrUnverified, name)
	}
	if r.requests.smallModel == nil || len(reply.calls) > 0 && !slices.ContainsFunc(reply.calls, isFinalBlock) {
		return nil, nil
	}
	evidence := r.collectEvidence(reply, final)
	finding := evidence.Verify()
	if finding == nil {
		return nil, nil
	}
	isLastAttempt := r.state.usedSteps >= r.agent.maxSteps() ||
		slices.ContainsFunc(entries, func(e *entry) bool { return e.errorCode == CodeUnverified })
	if finding.Certainty == smallmodel.Possible || finding.Certainty == smallmodel.Likely && isLastAttempt {
		needsData, ok, err := r.classifyTask(ctx, evidence)
		if err != nil || !needsData && (ok || finding.Certainty == smallmodel.Possible) {
			return nil, err
		}
	}
	if isLastAttempt {
		return nil, fmt.Errorf("%w: %s", ErrUnverified, finding.Reason)
	}
	return &Event{Type: EventFeedback, Text: finding.Feedback, Error: "The answer was sent back: " + finding.Reason + ".", ErrorCode: CodeUnverified}, nil
}

func isFinalBlock(call *callState) bool { return isFinalCall(call) && call.kind == KindCode }

// walkCalls calls visit for each finished call of calls, and for those within it.
func walkCalls(calls []*callState, visit func(*callState)) {
	for _, call := range calls {
		if call.output != nil {
			visit(call)
			walkCalls(call.children, visit)
		}
	}
}

// findUnverifiedAgent returns the name of a sub-agent whose latest answer in entries is unverified, or "".
func findUnverifiedAgent(entries []*entry) (name string) {
	for _, e := range entries {
		walkCalls(e.calls, func(call *callState) {
			if call.output.ErrorCode == CodeUnverified {
				name = call.call.Name
			} else if call.call.Name == name && !call.output.Failed {
				name = ""
			}
		})
	}
	return name
}

func (r *agentRun) collectEvidence(reply *entry, final *Output) *smallmodel.Evidence {
	state := r.state
	evidence := &smallmodel.Evidence{Answer: final.Text, Given: []string{r.agent.Instructions}, CanRunCode: r.requests.format.HandlesVars}
	if final.Value != nil {
		evidence.Answer = lenientjson.Unquote(final.Value)
	}
	for _, tool := range r.requests.tools {
		evidence.HasFileTools = evidence.HasFileTools || tool.Kind == KindFile
		if tool.Kind == KindAgent || tool.Kind == "" && tool.Level != Compute && !tool.isQuestion {
			evidence.Functions = append(evidence.Functions, smallmodel.Function{Name: tool.Name})
		}
	}
	for _, e := range state.entries {
		isCurrent := e.seq >= state.task.seq
		evidence.Given = append(evidence.Given, e.instructions...)
		if e.kind == EventTask && e.text != "" {
			evidence.TaskContext = e.text
		}
		if e.message != nil && e.message.Role == RoleUser { // a task or a steering message
			if evidence.Given = append(evidence.Given, e.message.Text, string(e.vars)); isCurrent {
				evidence.Task = textutil.JoinLines(evidence.Task, e.message.Text)
			}
			evidence.HasVars, evidence.HasImages = evidence.HasVars || e.vars != nil, evidence.HasImages || len(e.message.Images) > 0
		}
		for _, call := range e.calls {
			step := r.requests.describeStep(call)
			if step.IsCurrent = isCurrent; e == reply && isFinalBlock(call) {
				evidence.AnswerCode, evidence.AnswerCalls = step.Code, listNestedResults(call)
			}
			evidence.Steps = append(evidence.Steps, step)
		}
	}
	return evidence
}

// listNestedResults returns the first successful calls of tools within a block.
func listNestedResults(block *callState) (calls []smallmodel.Call) {
	for _, call := range block.children {
		if call.output != nil && !call.output.Failed && call.kind != KindFile && len(calls) < maxNestedResults {
			calls = append(calls, smallmodel.Call{Name: call.call.Name, Args: call.call.Args, Result: truncate.Bytes(call.output.String(), maxNestedResultBytes/maxNestedResults)})
		}
	}
	return calls
}

func (b *requestBuilder) describeStep(call *callState) (step smallmodel.Step) {
	if call.output == nil {
		return step
	}
	if step.Result, step.Failed = call.output.String(), call.output.Failed; call.kind == KindCode {
		var args struct{ Code string }
		_ = json.Unmarshal(call.call.Args, &args)            // invalid arguments have no code
		step.Code, step.Result = args.Code, call.output.Text // the Value of a block is an answer, and no evidence
	}
	walkCalls([]*callState{call}, func(inner *callState) {
		isTool := inner.kind != KindCode && inner.output.ErrorCode != CodeUnknownTool
		step.CalledTool, step.GotResult = step.CalledTool || isTool, step.GotResult || isTool && !inner.output.Failed
		if isTool && inner != call && len(step.Result) < MaxShownChars {
			step.Result += "\n" + truncate.Bytes(inner.output.String(), maxNestedResultBytes)
		}
		tool := findTool(b.tools, inner.call.Name)
		mayWrite := inner.started && (inner.kind == "" || inner.kind == KindShell) && (tool == nil || !tool.Level.isReadOnly())
		if step.Untracked = step.Untracked || mayWrite || inner.output.Untracked; inner.kind == KindFile && b.hadSideEffect(inner) {
			step.Changes = append(step.Changes, string(inner.handlerArgs))
		}
	})
	return step
}

// classifyTask asks the model whether the task needs files or tools. ok is false if there is no usable reply.
func (r *agentRun) classifyTask(ctx context.Context, evidence *smallmodel.Evidence) (needsData, ok bool, err error) {
	system, texts := evidence.FormatClassification()
	list := messageList{tokenCount: estimateTokens(len(system))}
	for i, text := range texts {
		list.add(Message{Role: []Role{RoleUser, RoleAssistant}[i%2], Text: text})
	}
	if r.checkTokenLimit(list.tokenCount) != nil {
		return false, false, nil
	}
	startTime, byteCount := time.Now(), 0
	var splitter replyparser.ReasoningSplitter
	var text string
	reply, err := r.callModel(ctx, &Request{System: system, Messages: list.messages}, list.tokenCount, func(delta Delta) bool {
		visible, _ := splitter.Split(delta.Text)
		text, byteCount = text+visible, byteCount+len(delta.Text)+len(delta.Reasoning)
		return len(text) < 32 && byteCount < maxClassificationBytes
	})
	if err != nil || reply == nil {
		return false, false, ctx.Err()
	}
	text, _ = replyparser.SplitReasoning(reply.Message.Text)
	needsData, ok = smallmodel.ParseClassification(text)
	return needsData, ok, r.logEvent(ctx, &Event{Type: EventClarification, Text: text, Usage: &reply.Usage, Duration: time.Since(startTime)})
}
