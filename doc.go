// Package errand runs language-model agents.
//
// An [Agent] is a [Model] with tools, which [Func] creates from plain Go functions. [Agent.Run] runs a task,
// [Agent.Stream] also yields each [Event], and [RunAs] returns a typed answer. The agent's [Style] selects how the model
// acts: by native tool calls, by [ReAct] text, or by writing Python (package python).
//
// # Permissions
//
// Every call passes one tool executor, whether it comes from the model, its Python or a sub-agent ([Agent.AsTool]).
// The executor reuses a logged result, validates the arguments, applies the [Policy] and the [Rate], gets approval where
// the tool's [Level] requires it, and only then runs the tool.
//
// # Sessions
//
// An agent holds no state. A [Session] does, as a log of events, in memory or in a store (package store/sqlite).
// A run can pause for approval ([ErrPaused]) or be killed, and [Runner.Resume] continues from the log in any process.
//
// # Extension points
//
// A provider implements [Model], a reply format [Style], and a store [Log]. A tool that needs its session, or makes
// calls of its own, gets its [Scope] from the context.
package errand
