package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/term"
	"github.com/errand/errand/tools/workspace"
)

// A reversal is undo or redo, with the words of its report.
type reversal struct {
	run            func(context.Context, *errand.Session) (workspace.Report, error)
	verb, pastVerb string
}

var (
	undoAll = reversal{func(ctx context.Context, session *errand.Session) (workspace.Report, error) {
		return workspace.Undo(ctx, session, 0)
	}, "undo", "Undid"}
	undoLast = reversal{workspace.UndoLast, "undo", "Undid"}
	redoLast = reversal{workspace.Redo, "redo", "Redid"}
)

func (a *app) undoCommand() *cobra.Command {
	var lastOnly bool
	cmd := &cobra.Command{
		Use:               "undo ID",
		Short:             "Restore the files that a session changed",
		Long:              "\nA file that you have changed since is left alone, and named.\nerrand redo reverses an undo.",
		Args:              a.requireArgCount(1, 1),
		ValidArgsFunction: a.completeSession,
		RunE: func(cmd *cobra.Command, args []string) error {
			if lastOnly {
				return a.runReversal(cmd.Context(), args[0], undoLast)
			}
			return a.runReversal(cmd.Context(), args[0], undoAll)
		},
	}
	cmd.Flags().BoolVar(&lastOnly, "last", false, "undo only the last turn that changed files")
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) redoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "redo ID",
		Short:             "Reverse a session's last undo",
		Long:              "\nA file that you have changed since is left alone, and named.",
		Args:              a.requireArgCount(1, 1),
		ValidArgsFunction: a.completeSession,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.runReversal(cmd.Context(), args[0], redoLast) },
	}
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) diffCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "diff ID",
		Short:             "Print a session's file changes as a unified diff",
		Args:              a.requireArgCount(1, 1),
		ValidArgsFunction: a.completeSession,
		RunE: func(cmd *cobra.Command, args []string) error {
			session, err := a.loadSession(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.printDiff(cmd.Context(), session)
		},
	}
}

func (a *app) runReversal(ctx context.Context, id string, r reversal) error {
	session, err := a.loadSession(ctx, id)
	if err != nil {
		return err
	}
	report, err := r.run(ctx, session)
	if a.flags.JSON && err == nil {
		return a.writeJSON(report)
	}
	return r.printReport(a.stdout, report, err)
}

// printDiff writes the exact bytes to a file or a pipe, and escapes control characters on a terminal.
func (a *app) printDiff(ctx context.Context, session *errand.Session) error {
	if !a.stdout.Terminal {
		return workspace.Diff(ctx, a.stdout, session, 0)
	}
	var diff strings.Builder
	err := workspace.Diff(ctx, &diff, session, 0)
	styles := map[byte]term.Style{'+': term.Green, '-': term.Red}
	for line := range strings.Lines(diff.String()) {
		fmt.Fprintln(a.stdout, a.stdout.ApplyStyle(styles[line[0]], term.Sanitize(strings.TrimRight(line, "\r\n"))))
	}
	return err
}

func (c *sessionRunner) slashDiff(ctx context.Context, _ string) error {
	if c.session == nil || len(workspace.Changed(c.session, 0)) == 0 {
		c.stderr.PrintLine(term.Plain, "This session has changed no file.")
		return nil
	}
	return c.printDiff(ctx, c.session)
}

// slashUndo reverts the last turn that still has changes, so each use reverts an earlier turn.
// Unless that is the latest turn, it names the files and asks first, or takes the answer as its argument.
func (c *sessionRunner) slashUndo(ctx context.Context, answer string) error {
	if c.session != nil && answer != "yes" {
		if turn, ok := workspace.FindLastChangingTurn(c.session); ok && !turn.IsLatest {
			c.stderr.PrintLine(term.Plain, "The last turn has no changes to undo. An earlier turn changed:")
			for _, name := range turn.Paths[:min(len(turn.Paths), maxConfirmedPaths)] {
				c.stderr.PrintLine(term.Plain, "  %s", term.EscapeInvisible(name))
			}
			if omitted := len(turn.Paths) - maxConfirmedPaths; omitted > 0 {
				c.stderr.PrintLine(term.Plain, "  and %d more", omitted)
			}
			if c.keyboard == nil {
				c.stderr.PrintLine(term.Plain, "Nothing was undone. To undo that turn: /undo yes")
				return nil
			}
			if confirmed, err := c.confirm(ctx, "Undo that turn?"); !confirmed {
				return err
			}
		}
	}
	return c.runChatReversal(ctx, undoLast)
}

const maxConfirmedPaths = 20

func (c *sessionRunner) slashRedo(ctx context.Context, _ string) error {
	return c.runChatReversal(ctx, redoLast)
}

func (c *sessionRunner) runChatReversal(ctx context.Context, r reversal) (err error) {
	var report workspace.Report
	if c.session != nil {
		report, err = r.run(ctx, c.session)
	}
	if len(report.Restored) > 0 {
		// Python may hold descriptors of the replaced files. The next block restarts it.
		err = errors.Join(err, c.session.Close())
	}
	return r.printReport(c.stderr, report, err)
}

func (r reversal) printReport(out *term.Screen, report workspace.Report, err error) error {
	for _, name := range report.Restored {
		out.PrintLine(term.Plain, "%s the change to %s", r.pastVerb, term.EscapeInvisible(name))
	}
	printFiles := func(verb string, files []workspace.Kept) {
		for _, file := range files {
			out.PrintLine(term.Yellow, "%s %s: %s", verb, term.EscapeInvisible(file.Path), file.Why)
			if file.Copy != "" {
				fmt.Fprintf(out, "  A copy of what it held is at %s\n", term.Sanitize(file.Copy))
			}
		}
	}
	printFiles("Left alone", report.Kept)
	printFiles("Check", report.CutShort)
	if err == nil && len(report.Restored)+len(report.Kept) == 0 {
		out.PrintLine(term.Plain, "There is nothing to %s.", r.verb)
	}
	return err
}

// listChangedFiles lists the files changed after the event with Seq since. Without a workspace, the paths are absolute.
func (c *sessionRunner) listChangedFiles(since int) []string {
	names := workspace.Changed(c.session, since)
	if c.settings.Spec.Workspace == "" {
		for i, name := range names {
			names[i] = filepath.Join(workspace.Folder(c.session), name)
		}
	}
	return names
}
