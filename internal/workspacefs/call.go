package workspacefs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"syscall"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/hostcall"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/writebehind"
)

// A Call is an [Operation] as a nested call of the tool that runs the process, which must set [errand.Tool.Nested].
//
// That tool calls [Access.Begin], serves each operation, calls [Access.Settle] when the process ends or pauses, and last [Access.Conclude].
// Before an operation for which [Access.RequiresCommit] is true, it executes [Access.NewCommit]. It then serves the operation with
// [Access.Apply] unless [Access.RequiresCall] is true, and otherwise with [Access.CheckPaths], [Access.NewCall] and [Call.Execute].
type Call struct {
	Tool *errand.Tool
	Args json.RawMessage

	access *Access
	op     Operation
	opened chan *os.File // from the handler, which the executor may abandon
}

// A Result is the answer to the process.
type Result struct {
	// File is the result of an open. The caller closes it.
	File *os.File
	// Err is a [syscall.Errno], or nil.
	Err error
	// Denial is the executor's reason for not running the call, which an errno cannot convey to the model.
	Denial string
}

// loggedResult is the Data of a call's output.
type loggedResult struct {
	Errno syscall.Errno `json:"errno,omitempty"`
}

// argumentsSchema lists no properties, since validating what the host itself has encoded would only cost time.
var argumentsSchema = sync.OnceValue(func() *errand.Schema {
	parsed, _ := errand.ParseSchema([]byte(`{"type": "object", "additionalProperties": true}`)) // it is valid
	return parsed
})

// RequiresCall reports whether op must pass the tool executor, and so needs an index among the nested calls.
// A read that the policy of read_file allows need not, nor a change to the repository, which passes as part of a [Commit].
func (a *Access) RequiresCall(ctx context.Context, op Operation) bool {
	if !op.IsRead() {
		return op.Action != ActionCommit && !op.isInGit()
	}
	return a.getVerdict(ctx, op, ReadTool) != errand.Allow || op.isInGit() && a.findHistoryReason(ctx, op) != ""
}

func (a *Access) getVerdict(ctx context.Context, op Operation, tool string) errand.Verdict {
	op.Tool = tool
	args, _ := lenientjson.Marshal(op.Arguments) // strings always marshal
	verdict, _ := errand.ScopeFrom(ctx).ApplyPolicy(ctx, a.newTool(ctx, op), args)
	return verdict
}

// CheckPaths returns an error if a path of op is secret or outside the workspace. Such an operation is never logged.
// It notes in op what NewCall can reuse.
func (a *Access) CheckPaths(ctx context.Context, op *Operation) error {
	if op.isInGit() && a.ListTracked != nil { // Apply checks it
		return nil
	}
	return a.update(context.WithoutCancel(ctx), func(d *Directory) error {
		if op.OpensForWriting() && a.Stage.IsEmpty() {
			if rel, err := d.Resolve(op.Path, false); err == nil {
				if kind, err := d.StatKind(rel); err == nil && kind == KindNone {
					op.absentPath = rel
					return nil
				}
			}
		}
		for _, name := range op.listPaths() {
			if err := d.checkPath(name, op.followsLastLink()); err != nil {
				return err
			}
		}
		return nil
	})
}

// NewCall returns the call that performs op. Its tool is as strict as the agent's own tool of that name.
func (a *Access) NewCall(ctx context.Context, op Operation) *Call {
	c := &Call{access: a, opened: make(chan *os.File, 1)}
	op.findReason = sync.OnceValue(func() string { return a.findReason(ctx, op) })
	if op.Tool == "" {
		op.Tool = a.chooseTool(ctx, op)
		if !a.Stage.IsEmpty() {
			isTouching, isStageable := a.inspectStaging(ctx, op)
			op.Staged = isTouching && isStageable
		}
	}
	c.op, c.Tool = op, a.newTool(ctx, op)
	c.Args, _ = lenientjson.Marshal(op.Arguments) // strings always marshal
	if op.Tool == historyTool {
		c.Args = historyArguments
	}
	c.Tool.Run = func(ctx context.Context, args json.RawMessage) (any, error) {
		op := c.op
		var approved Arguments
		if !bytes.Equal(args, c.Args) && (json.Unmarshal(args, &approved) != nil || approved != op.Arguments) {
			return nil, errors.New("not run: the arguments of a process's file operation cannot be changed")
		}
		if op.Tool == historyTool {
			if err := errand.ScopeFrom(ctx).Record(ctx, eventHistoryApproved, struct{}{}); err != nil || op.fromLog {
				return "done", err
			}
		}
		if op.fromLog && (op.Staged || op.IsRead() || op.OpensForWriting() || op.Action == ActionChtimes) {
			return nil, errors.New("the file was not opened or changed, because the code that was to use it is gone")
		}
		file, err := a.Apply(ctx, op)
		if file != nil {
			select {
			case c.opened <- file:
			default: // a middleware ran the handler twice
				file.Close()
			}
		}
		switch {
		case err == nil && op.Staged:
			return errand.Output{Text: "staged"}, nil
		case err == nil:
			return errand.Output{Text: "done"}, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		}
		data, _ := json.Marshal(loggedResult{ToErrno(err)}) // an integer always marshals
		return errand.Output{Text: err.Error(), Failed: true, Data: data}, nil
	}
	return c
}

// chooseTool returns the tool with the strictest verdict among those whose effects op has.
func (a *Access) chooseTool(ctx context.Context, op Operation) string {
	tools := a.listEquivalentTools(ctx, op)
	if len(tools) == 1 {
		return tools[0]
	}
	strictest, strictestVerdict := "", errand.Abstain
	for _, tool := range tools {
		if verdict := a.getVerdict(ctx, op, tool); verdict > strictestVerdict {
			strictest, strictestVerdict = tool, verdict
		}
	}
	return strictest
}

func (a *Access) listEquivalentTools(ctx context.Context, op Operation) []string {
	switch op.Action {
	case ActionRead:
		if op.isInGit() && a.findHistoryReason(ctx, op) != "" {
			return []string{historyTool, ReadTool}
		}
		return []string{ReadTool}
	case ActionRemove, ActionRmdir:
		return []string{DeleteTool}
	case ActionChmod, ActionChtimes:
		if _, isNew := a.statName(ctx, op.Path, true); !isNew {
			return []string{EditTool}
		}
	case ActionRename:
		return []string{RenameTool}
	case ActionReplace:
		if exists, _ := a.statName(ctx, op.NewPath, false); !exists {
			return []string{RenameTool}
		} else if _, isNew := a.statName(ctx, op.Path, false); isNew { // the usual way to edit a file atomically
			return []string{RenameTool, EditTool}
		}
		return []string{RenameTool, EditTool, DeleteTool}
	case ActionWrite, ActionAppend, ActionUpdate:
		if op.absentPath != "" {
			break
		}
		switch exists, _ := a.statName(ctx, op.Path, true); {
		case exists && op.Flag&(os.O_WRONLY|os.O_TRUNC|os.O_EXCL) == 0:
			return []string{EditTool, ReadTool}
		case exists:
			return []string{EditTool}
		}
	}
	return []string{CreateTool}
}

// statName reports whether name exists, and whether it is a file that was created and has not been settled since.
func (a *Access) statName(ctx context.Context, name string, followLast bool) (exists, isNew bool) {
	_ = a.updatePath(ctx, name, followLast, func(d *Directory, rel string) error {
		if s := &a.Stage; s.Covers(rel) {
			exists = s.getKind(d, rel) != KindNone
			isNew = exists && s.entries[rel].Kind == KindNone
			return nil
		}
		_, err := d.root.Lstat(rel)
		exists, isNew = err == nil, d.lookUpNode(rel).value.isNew()
		return nil
	})
	return exists, isNew
}

// findReason returns why op needs approval by default, or "".
func (a *Access) findReason(ctx context.Context, op Operation) (reason string) {
	_ = a.update(ctx, func(d *Directory) error {
		switch {
		case op.absentPath != "":
			reason = d.findGuardReason(op.absentPath, true)
		case op.Action == ActionChmod || op.Action == ActionChtimes:
			reason = d.findMetadataReason(op.Path)
		default:
			reason = cmp.Or(d.findApprovalReason(op.listPaths()), d.findModuleReason(op))
		}
		return nil
	})
	return reason
}

// newTool returns the tool that policies see for op. It has no handler.
func (a *Access) newTool(ctx context.Context, op Operation) *errand.Tool {
	tool := &errand.Tool{
		Name: op.Tool, Kind: errand.KindFile, Parameters: argumentsSchema(), Level: errand.Write,
		Idempotent: new(op.IsRead() || op.OpensForWriting() || op.Action == ActionMkdir || op.Action == ActionChmod || op.Action == ActionChtimes),
	}
	tool.ConfirmIf = func(ctx context.Context, _ json.RawMessage) string {
		if op.findReason != nil {
			return op.findReason()
		}
		return a.findReason(ctx, op)
	}
	tool.FixedArgs = true
	tool.Preview = func(ctx context.Context, _ json.RawMessage) (diff string) {
		_ = a.update(ctx, func(d *Directory) error {
			diff = d.previewOperation(ctx, op.Arguments)
			return nil
		})
		return diff
	}
	if op.IsRead() {
		tool.Level, tool.ConfirmIf = errand.Read, nil
	}
	if op.Tool == historyTool {
		tool.Confirm = cmp.Or(a.findHistoryReason(ctx, op), "The repository's history may hold secret files.")
	}
	if own := errand.ScopeFrom(ctx).Tool(op.Tool); own != nil {
		tool.Confirm, tool.RateLimit = own.Confirm, own.RateLimit
		if own.ConfirmIf == nil && own.Level != "" && (op.IsRead() || op.Tool != ReadTool) {
			tool.Level, tool.ConfirmIf = own.Level, nil
		}
	}
	return tool
}

// Execute makes the call as the nested call with the given index, from 1. Its error is that of [errand.Scope.Call]:
// a pause or the end of the run, after which the process has not been answered.
func (c *Call) Execute(ctx context.Context, index int) (Result, error) {
	// The journal syncs the log before it changes an existing file, and so does the next call of any other tool.
	callCtx := hostcall.With(writebehind.With(ctx, true), c.Tool, func(reason string) json.RawMessage {
		if !c.op.Staged && c.access.isCoveredByOpenDatabase(ctx, c.op) {
			return c.Args
		}
		return c.stageInstead(ctx, reason)
	})
	output, err := errand.ScopeFrom(ctx).Call(callCtx, index, c.Tool, c.Args)
	var result Result
	if err == nil {
		result = ParseResult(output)
	}
	select {
	case file := <-c.opened:
		if err != nil || result.Err != nil {
			file.Close()
		} else {
			result.File = file
		}
	default:
		if err == nil && result.Err == nil && (c.op.IsRead() || c.op.OpensForWriting()) {
			result.Err = syscall.ESTALE // the result came from the log, and the descriptor went to another process
		}
	}
	return result, err
}

// ExecuteLogged finishes a logged operation or commit, the nested call with the given index, whose process is gone.
func (a *Access) ExecuteLogged(ctx context.Context, index int, call errand.Call) (*errand.Output, error) {
	if op, ok := ParseOperation(call); ok {
		return errand.ScopeFrom(ctx).Call(ctx, index, a.NewCall(ctx, op).Tool, call.Args)
	}
	commit, err := a.LoadCommit(ctx, index)
	if err != nil {
		return nil, err
	}
	failure, err := commit.Execute(ctx)
	return &errand.Output{Text: cmp.Or(failure, "done"), Failed: failure != ""}, err
}

// stageInstead is a [hostcall.DeferFunc]. It turns the call into one that changes only the stage, if it can.
func (c *Call) stageInstead(ctx context.Context, reason string) json.RawMessage {
	if _, isStageable := c.access.inspectStaging(ctx, c.op); !isStageable {
		return nil
	}
	c.op.Staged = true
	c.access.deferApproval(ctx, c.op, reason)
	c.Args, _ = lenientjson.Marshal(c.op.Arguments) // strings always marshal
	return c.Args
}

// ParseResult returns the result, without a File, that the logged output of a [Call] represents.
func ParseResult(output *errand.Output) Result {
	if !output.Failed {
		return Result{}
	}
	var logged loggedResult
	if json.Unmarshal(output.Data, &logged) == nil && logged.Errno != 0 {
		return Result{Err: logged.Errno}
	}
	return Result{Err: syscall.EACCES, Denial: output.String()}
}
