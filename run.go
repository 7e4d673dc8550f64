package errand

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/errand/errand/internal/stopwatch"
)

const (
	defaultMaxSteps = 20
	// maxLastCallTimeout bounds the request for a best answer after Agent.Timeout.
	maxLastCallTimeout = 30 * time.Second
)

// An agentRun is one agent working on one conversation: the agent loop, with its request builder and tool executor.
type agentRun struct {
	*execution
	agent  *Agent
	model  Model
	parent *agentRun
	path   CallPath
	state  *conversationState

	mode       SmallModelMode
	modelInfo  ModelInfo
	isLastCall bool // a limit was reached, and no call executes any more

	requests requestBuilder
	executor toolExecutor
}

func newAgentRun(ctx context.Context, x *execution, agent *Agent, parent *agentRun, path CallPath) (*agentRun, error) {
	r := &agentRun{execution: x, agent: agent, model: agent.Model, parent: parent, path: path, state: x.session.conversation(path)}
	r.executor = toolExecutor{execution: x, agent: agent}
	if parent != nil {
		r.executor.parent = &parent.executor
		if r.model == nil {
			r.model = parent.model
		}
	}
	if r.model == nil {
		return nil, errors.New("the agent has no Model")
	}
	if err := validateTools(agent.Tools); err != nil {
		return nil, err
	}
	r.requests = requestBuilder{agent: agent, tools: agent.availableTools(x.session), style: agent.Style, state: r.state, scope: r.newScope(nil)}
	if err := r.selectSmallModelMode(ctx); err != nil {
		return nil, err
	}
	return r, r.requests.initialize(ctx)
}

// newScope returns a scope for use on the goroutine of the run's own loop.
func (r *agentRun) newScope(call *callState) *Scope { return &Scope{r, call, r.parent == nil} }

func (r *agentRun) emitEvent(event Event) { r.newScope(nil).emitEvent(event) }

// logEvent logs and streams an event of the conversation.
func (r *agentRun) logEvent(ctx context.Context, event *Event) error {
	event.Place = r.path
	return r.newScope(nil).logEvent(ctx, event)
}

func (r *agentRun) abortPendingCalls(ctx context.Context, reason string) error {
	return r.session.abortCalls(ctx, r.state.pendingCalls(), reason, r.newScope(nil).logEvent)
}

// runTask runs the loop within Agent.Timeout, and requests a best answer if a limit stops it.
func (r *agentRun) runTask(ctx context.Context) (json.RawMessage, error) {
	loopCtx := ctx
	if timeout := r.agent.Timeout; timeout > 0 {
		var expire context.CancelCauseFunc
		loopCtx, expire = context.WithCancelCause(ctx)
		defer expire(nil)
		r.executor.clock = stopwatch.Start(timeout, func() { expire(fmt.Errorf("%w: %s of time", ErrLimit, timeout)) })
		defer r.executor.clock.Stop()
	}
	answer, err := r.runLoop(loopCtx)
	if answer == nil && !errors.Is(err, ErrPaused) && !errors.Is(context.Cause(ctx), ErrSuspended) {
		r.newScope(nil).emitError("Could not finish the task", r.finishTools(context.WithoutCancel(ctx)))
	}
	if err == nil || answer != nil || ctx.Err() != nil {
		return answer, err
	}
	if loopCtx.Err() != nil {
		err = context.Cause(loopCtx)
		if abortErr := r.abortPendingCalls(ctx, "the time ran out"); abortErr != nil {
			return nil, abortErr
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, min(r.agent.Timeout/2, maxLastCallTimeout))
		defer cancel()
	}
	if errors.Is(err, ErrLimit) {
		answer = r.requestBestAnswer(ctx)
	}
	return answer, err
}

// runLoop is the agent loop. It executes pending calls first, so a new task, an approved call and crash recovery are the same code.
func (r *agentRun) runLoop(ctx context.Context) (json.RawMessage, error) {
	for {
		if calls := r.state.pendingCalls(); calls != nil {
			if err := r.executor.executePendingCalls(ctx, r, calls); err != nil {
				return nil, err
			}
		}
		if r.state.lastEntry() != r.state.task { // otherwise the context of the task comes first
			if err := r.deliverSteering(ctx); err != nil {
				return nil, err
			}
		}
		if answer, err := r.takeAnswer(ctx); answer != nil || err != nil {
			return answer, err
		}
		if err := r.prepareStep(ctx); err != nil {
			return nil, err
		}
		reply, err := r.requestReply(ctx, "")
		if err != nil {
			return nil, err
		}
		if err := r.logEvent(ctx, reply); err != nil {
			return nil, err
		}
	}
}

// prepareStep logs the context of a new task, checks the limits, and logs a plan if one is due.
func (r *agentRun) prepareStep(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	state := r.state
	if state.lastEntry() == state.task && !state.task.hasContext {
		if text := r.requests.collectTaskContext(ctx); text != "" && text != state.taskContext {
			if err := r.logEvent(ctx, &Event{Type: EventBrief, Text: text}); err != nil {
				return err
			}
		}
	}
	if err := r.deliverSteering(ctx); err != nil {
		return err
	}
	if err := r.requests.update(ctx); err != nil {
		return err
	}
	if err := r.checkLimits(); err != nil {
		return err
	}
	if every := r.agent.PlanEvery; every <= 0 || state.stepCount%every != 0 || state.planStep == state.stepCount+1 {
		return nil
	}
	reply, err := r.requestReply(ctx, planPrompt)
	if err != nil {
		return err
	}
	plan := &Message{Role: RoleAssistant, Text: reply.Message.Text, Author: reply.Message.Author}
	return r.logEvent(ctx, &Event{Type: EventPlan, Message: plan, Usage: reply.Usage, Duration: reply.Duration, Window: reply.Window})
}

func (r *agentRun) checkLimits() error {
	if reason := r.requests.smallModel.StopReason(); reason != "" && r.state.usedSteps > 0 {
		return fmt.Errorf("%w: %s", ErrLimit, reason)
	}
	if maxSteps := r.agent.maxSteps(); r.state.usedSteps >= maxSteps {
		return fmt.Errorf("%w: %d steps", ErrLimit, maxSteps)
	}
	return r.checkTokenLimit(0)
}

func (a *Agent) maxSteps() int { return cmp.Or(max(a.MaxSteps, 0), defaultMaxSteps) }

// remainingTokens returns the smallest unused budget of this agent and its ancestors, and its limit. The limit is zero if none has one.
func (r *agentRun) remainingTokens() (remaining, limit int) {
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	for ancestor := r; ancestor != nil; ancestor = ancestor.parent {
		if budget := ancestor.agent.MaxTokens; budget > 0 && (limit == 0 || budget-ancestor.state.budgetUsage.Total() < remaining) {
			remaining, limit = budget-ancestor.state.budgetUsage.Total(), budget
		}
	}
	return remaining, limit
}

// checkTokenLimit returns ErrLimit if a request of inputTokens would leave no budget for its reply.
// After the first request, at least a tenth of the limit is reserved for the last call. It also checks the cost of the tokens.
func (r *agentRun) checkTokenLimit(inputTokens int) error {
	if err := r.checkCostLimit(inputTokens); err != nil {
		return err
	}
	remaining, limit := r.remainingTokens()
	if remaining < limit && !r.isLastCall {
		remaining -= max(limit/10, min(limit/3, 5*minLastCallTokens))
	}
	if limit > 0 && inputTokens >= remaining {
		return fmt.Errorf("%w: %d tokens", ErrLimit, limit)
	}
	return nil
}
