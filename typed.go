package errand

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"

	"github.com/errand/errand/internal/partialjson"
)

// RunAs runs a task whose answer is a T. The model is shown T's schema, and is told the errors until its answer matches.
func RunAs[T any, A *Agent | Runner](ctx context.Context, agent A, task string, inputs ...Input) (T, Result, error) {
	return runTyped[T](agent, func(r Runner) (Result, error) { return r.Run(ctx, task, inputs...) })
}

// ResumeAs continues a task that [RunAs] began.
func ResumeAs[T any](ctx context.Context, runner Runner) (T, Result, error) {
	return runTyped[T](runner, func(r Runner) (Result, error) { return r.Resume(ctx) })
}

// A TypedEvent is an event of [StreamAs].
type TypedEvent[T any] struct {
	Event
	// Value is the answer in the end event of a run that is done. In a text event it may hold the fields that the model
	// has written so far, which are not yet validated. Otherwise it is nil.
	Value *T
}

// StreamAs is [RunAs], event by event.
func StreamAs[T any, A *Agent | Runner](ctx context.Context, agent A, task string, inputs ...Input) iter.Seq2[TypedEvent[T], error] {
	return func(yield func(TypedEvent[T], error) bool) {
		runner, err := newTypedRunner[T](agent)
		if err != nil {
			yield(TypedEvent[T]{Event: *new(conversationState).buildEndEvent(nil, err)}, err)
			return
		}
		var text strings.Builder
		parsedLength := 0
		for event, err := range runner.Stream(ctx, task, inputs...) {
			var data []byte
			switch {
			case event.Place != "":
			case event.Type == EventReply, event.Type == EventPlan, event.Type == EventRestart:
				text.Reset()
				parsedLength = 0
			case event.Type == EventText:
				// Parsing again only after growth by a fraction keeps the cost of a long reply linear.
				if text.WriteString(event.Text); text.Len()-parsedLength > text.Len()/64 {
					data, parsedLength = partialjson.Complete(text.String()), text.Len()
				}
			case event.Type == EventEnd && err == nil:
				data = event.Answer
			}
			typed := TypedEvent[T]{Event: event}
			if data != nil {
				if value := new(T); json.Unmarshal(data, value) == nil {
					typed.Value = value
				}
			}
			if !yield(typed, err) {
				return
			}
		}
	}
}

func runTyped[T any](agentOrRunner any, run func(Runner) (Result, error)) (answer T, result Result, err error) {
	runner, err := newTypedRunner[T](agentOrRunner)
	if err != nil {
		return answer, Result{Status: StatusFailed}, err
	}
	if result, err = run(runner); err == nil {
		err = json.Unmarshal([]byte(result.Answer), &answer)
	}
	return answer, result, err
}

// newTypedRunner returns a runner of a copy of the agent, whose answer must be a T.
func newTypedRunner[T any](agentOrRunner any) (runner Runner, err error) {
	runner, ok := agentOrRunner.(Runner)
	if !ok {
		runner = agentOrRunner.(*Agent).In(nil)
	}
	agent, check := *runner.agent, runner.agent.Check
	if agent.Schema, err = SchemaFor[T](); err != nil {
		return runner, fmt.Errorf("the type of the answer: %w", err)
	}
	// A type can be stricter than its schema, as time.Time is for a string.
	agent.Check = func(ctx context.Context, text string) error {
		if err := json.Unmarshal([]byte(text), new(T)); err != nil || check == nil {
			return err
		}
		return check(ctx, text)
	}
	return agent.In(runner.session), nil
}

// restoreSchema gives the top agent the schema with which the task began, if it had one.
func (x *execution) restoreSchema(task *entry) error {
	if task == nil || task.schema == nil {
		return nil
	}
	agent := *x.topAgent
	x.topAgent = &agent
	var err error
	agent.Schema, err = ParseSchema(task.schema)
	return err
}
