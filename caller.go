package errand

import "context"

// A User is an [Input] that names who gave a task. It is logged with the task, so it survives a pause and a restart.
// Take it from your own authentication, never from a field of a request.
type User string

func (User) isInput() {}

// A Caller identifies on whose behalf a call is made.
type Caller struct {
	// User is the [User] of the current task, also in a sub-agent, whoever resumed the run. It is empty if the task has none.
	User    string
	Session string
	// Call is unique across sessions and the same after a resume, so it can serve as an idempotency key.
	Call string
}

// CallerFrom returns the caller in the context of a tool, a middleware or a policy. Outside a run it is zero.
func CallerFrom(ctx context.Context) Caller {
	scope := ScopeFrom(ctx)
	if scope == nil {
		return Caller{}
	}
	session := scope.Session()
	session.mu.Lock()
	defer session.mu.Unlock()
	caller := Caller{User: session.history.user, Session: session.ID}
	if scope.call != nil {
		caller.Call = session.ID + "/" + string(scope.call.path)
	}
	return caller
}

// Environ returns ERRAND_USER, ERRAND_SESSION and ERRAND_CALL as NAME=value pairs.
func (c Caller) Environ() []string {
	return []string{"ERRAND_USER=" + c.User, "ERRAND_SESSION=" + c.Session, "ERRAND_CALL=" + c.Call}
}
