package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/term"
)

// eventAlwaysAllow logs that the user allowed a tool for the rest of the session.
const eventAlwaysAllow errand.EventType = "always"

type alwaysAllowRule struct {
	Agent string `json:"agent,omitempty"`
	Tool  string `json:"tool"`
}

func currentUserName() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return cmp.Or(os.Getenv("USER"), "the user")
}

// requestApproval is the agent's Approver. Without a terminal it returns ErrPaused.
func (c *sessionRunner) requestApproval(ctx context.Context, request errand.Approval) (errand.Decision, error) {
	if c.isAlwaysAllowed(request) {
		return errand.Decision{Approved: true, By: currentUserName() + " (allowed for this session)"}, nil
	}
	if c.keyboard == nil {
		return errand.Decision{}, errand.ErrPaused
	}
	c.progress.SetSuspended(true)
	defer c.progress.SetSuspended(false)
	c.stderr.PrintApproval(request)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go c.cancelOnExternalDecision(ctx, request.Place, cancel)
	decision, err := c.promptForDecision(ctx, request)
	decision.By = currentUserName()
	switch {
	case errors.Is(err, errand.ErrDecided):
		c.stderr.PrintLine(term.Dim, "  It has been decided elsewhere%s.", c.describeApprover(request.Place))
		return decision, nil // the session rejects a second decision
	case errors.Is(err, io.EOF):
		return decision, errand.ErrPaused
	case errors.Is(err, term.ErrInterrupted):
		c.cancelRun(err)
	}
	return decision, err
}

func (c *sessionRunner) isAlwaysAllowed(request errand.Approval) bool {
	return slices.ContainsFunc(c.session.Events(0), func(event errand.Event) bool {
		var rule alwaysAllowRule
		return event.Type == eventAlwaysAllow && json.Unmarshal(event.Data, &rule) == nil && rule == alwaysAllowRule{request.Agent, request.Tool}
	})
}

// cancelOnExternalDecision polls the session, and calls cancel once another process has decided call.
func (c *sessionRunner) cancelOnExternalDecision(ctx context.Context, call errand.CallPath, cancel context.CancelCauseFunc) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(500 * time.Millisecond):
		}
		if c.session.Refresh(ctx) == nil && !slices.ContainsFunc(c.session.Pending(), func(p errand.Approval) bool { return p.Place == call }) {
			cancel(errand.ErrDecided)
		}
	}
}

func (c *sessionRunner) promptForDecision(ctx context.Context, request errand.Approval) (errand.Decision, error) {
	prompt := term.Prompt{Label: "  Allow it? [y]es once, [a]lways in this session, [e]dit, [n]o: ", DiscardTypeahead: true}
	if request.Question {
		prompt.Label = "  Answer: "
	}
	for ; ; prompt.DiscardTypeahead = false {
		line, err := c.keyboard.ReadLine(ctx, prompt)
		if err != nil {
			return errand.Decision{}, err
		}
		token, reason, _ := strings.Cut(line, " ")
		switch token = strings.ToLower(strings.TrimRight(token, ",:.")); {
		case request.Question && line != "":
			return errand.Decision{Approved: true, Text: line}, nil
		case token == "n" || token == "no":
			if reason == "" {
				reason, err = c.keyboard.ReadLine(ctx, term.Prompt{Label: "  Why not? (for the model; optional) "})
			}
			return errand.Decision{Text: strings.TrimSpace(reason)}, err
		case reason != "": // "yes, but to another address" is not an approval
		case token == "e" || token == "edit":
			if decision, confirmed, err := c.promptForChanges(ctx, request); confirmed || err != nil {
				return decision, err
			}
		case token == "y" || token == "yes" || token == "once":
			return errand.Decision{Approved: true}, nil
		case token == "a" || token == "always":
			return errand.Decision{Approved: true}, c.session.Record(ctx, eventAlwaysAllow, alwaysAllowRule{request.Agent, request.Tool})
		}
	}
}

// promptForChanges asks for other arguments and a note. It reports false if both are empty or the arguments are invalid.
func (c *sessionRunner) promptForChanges(ctx context.Context, request errand.Approval) (decision errand.Decision, confirmed bool, err error) {
	decision.Approved = true
	if !request.FixedArgs {
		line, err := c.keyboard.ReadLine(ctx, term.Prompt{Label: "  All the arguments as JSON (empty to keep them): "})
		if err != nil {
			return decision, false, err
		}
		if line != "" {
			decision.Args = json.RawMessage(line)
		}
	}
	if err := c.built.Agent.CheckDecision(request, decision); err != nil {
		c.stderr.PrintLine(term.Yellow, "  %s", err)
		return decision, false, nil
	}
	decision.Text, err = c.keyboard.ReadLine(ctx, term.Prompt{Label: "  Note for the model (optional): "})
	return decision, decision.Args != nil || decision.Text != "", err
}

// describeApprover names who decided a call, or returns "" if it was withdrawn.
func (c *sessionRunner) describeApprover(call errand.CallPath) string {
	for _, event := range slices.Backward(c.session.Events(0)) {
		if event.Type == errand.EventDecision && event.Place == call && event.Decision.By != "" {
			return ", by " + event.Decision.By
		}
	}
	return ""
}

// confirm asks a question of yes or no, where no is the default.
func (a *app) confirm(ctx context.Context, question string) (bool, error) {
	for {
		line, err := a.keyboard.ReadLine(ctx, term.Prompt{Label: question + " [y/N] "})
		switch strings.ToLower(line) {
		case "y", "yes":
			return true, nil
		case "", "n", "no":
			return false, err
		}
	}
}
