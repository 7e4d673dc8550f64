package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/term"
	"github.com/errand/errand/internal/suggest"
)

func (a *app) taskCommand() *cobra.Command {
	var version bool
	cmd := &cobra.Command{
		Use:   "errand",
		Short: "Errand runs language-model agents, with real Python in a sandbox",
		Example: `  errand "What is the 100th prime?"               run a task
  errand -w data "Chart the sales by month"       work in a directory
  git diff | errand "Review this change"          add piped input
  errand                                          set up, then chat`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if version {
				return a.printVersion()
			}
			if err := a.validateTaskArgs(cmd, args); err != nil {
				return err
			}
			return a.runTask(cmd.Context(), args)
		},
	}
	a.addRunFlags(cmd)
	cmd.Flags().BoolVar(&version, "version", false, "print the version")
	return cmd
}

// validateTaskArgs rejects arguments that are probably a mistyped command or an unquoted task.
func (a *app) validateTaskArgs(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	suggestion := suggest.Nearest(args[0], listCommandNames(root), min(2, len(args[0])/3))
	switch isSingleArg := len(args) == 1 || len(args) == 2 && args[1] == "-"; {
	case suggestion != "" && isSingleArg && !a.hasTerminator:
		return usagef("there is no command %q; did you mean errand %s?\nTo run it as a task: errand -- %[1]s", args[0], suggestion)
	case suggestion != "" && !isSingleArg:
		return usagef("there is no command %q; did you mean errand %s?\nIf this is a task, put it in quotes.", args[0], suggestion)
	case !isSingleArg:
		return usagef("the task must be one argument, and there are %d; put it in quotes", len(args))
	case strings.TrimSpace(args[0]) == "":
		return usagef("the task is empty")
	}
	return nil
}

func (a *app) runTask(ctx context.Context, args []string) error {
	session, s, err := a.resolveSession(ctx)
	switch {
	case err != nil:
		return err
	case len(args) > 0:
		return a.runOnce(ctx, session, s, args)
	case a.keyboard != nil && session == nil && a.flags.File == "":
		return a.runWizard(ctx, s)
	case a.keyboard != nil:
		return a.startChat(ctx, session, s)
	case session != nil:
		return a.runOnce(ctx, session, s, nil)
	}
	return usagef(`there is no task, and no terminal to ask for one; run errand "TASK", or errand - to read it from standard input%s`, a.greedyFlagHint())
}

// resolveSession returns the settings, with the last session if they set Continue.
func (a *app) resolveSession(ctx context.Context) (*errand.Session, *settings, error) {
	s, err := a.resolveSettings(nil)
	if err != nil || !s.Spec.Continue {
		return nil, s, err
	}
	session, err := a.loadLastSession(ctx, s.Dir)
	switch {
	case exitStatus(err) == exitUsage && !a.flags.Continue: // an agent file with continue: true starts a session if there is none
		return nil, s, nil
	case err != nil:
		return nil, nil, err
	}
	if s, err = a.resolveSettings(session); err == nil {
		where := ""
		if s.Spec.Workspace != "" { // which need not be the current directory
			where = ", in " + s.Spec.Workspace
		}
		a.progress.PrintNote(term.Dim, "Continuing session %s%s.", session.ID, where)
	}
	return session, s, err
}

// runOnce runs the task in args or, if args is empty, resumes the session's last task.
func (a *app) runOnce(ctx context.Context, session *errand.Session, s *settings, args []string) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var m taskInput
	if len(args) > 0 {
		piped, err := a.readStdin(ctx, args[len(args)-1] == "-", abort)
		if err != nil {
			return err
		}
		text, valid := a.decoder.Decode(piped)
		switch m.text = args[0]; {
		case m.text == "-" && !valid:
			return usagef("standard input is not UTF-8; %s", encodingRemediation)
		case m.text == "-" && strings.TrimSpace(text) == "":
			return usagef("standard input was to hold the task, but it is empty")
		case m.text == "-":
			m.text, s.PipedInput = text, true
		case len(bytes.TrimSpace(piped)) > 0:
			if err := m.addContent(ctx, "standard input", piped, a.decoder); err != nil {
				return err
			}
			s.PipedInput = true
		}
	} else if len(a.flags.Attach) > 0 {
		return usagef("--attach needs a message to go with")
	}
	c, err := a.newSessionRunner(ctx, session, s)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer c.close()
	if len(args) == 0 {
		return c.resume(ctx)
	}
	if err = c.sendMessage(ctx, m); err == nil || errors.As(err, new(reportedError)) {
		return err
	}
	return cmp.Or(context.Cause(ctx), err)
}
