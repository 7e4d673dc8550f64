package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/term"
	"github.com/errand/errand/internal/truncate"
)

func (a *app) showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "show ID",
		Short:             "Replay a session",
		Long:              "\nLong results are cut, unless the verbosity is 2.\nWith --json, this prints the log.",
		Args:              a.requireArgCount(1, 1),
		ValidArgsFunction: a.completeSession,
		RunE: func(cmd *cobra.Command, args []string) error {
			session, err := a.loadSession(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if !a.flags.JSON {
				return a.printSession(session)
			}
			for _, event := range session.Events(0) {
				if err := a.writeJSON(event); err != nil {
					return err
				}
			}
			return nil
		},
	}
	a.addOutputFlags(cmd)
	return cmd
}

func (a *app) printSession(session *errand.Session) error {
	out, level := a.stdout, verbosityLevel(&a.flags.Spec)
	progress := term.NewProgress(out, level)
	for _, event := range session.Events(0) {
		if level > 0 {
			progress.ReplayEvent(event)
		}
		switch {
		case event.Type == errand.EventApproval:
			out.PrintApproval(event.Approval())
		case event.Type == errand.EventNotifyFailed:
			out.PrintLine(term.Yellow, "The notification of call %s was not sent: %s", event.Place, event.Error)
		case event.Place != "":
		case event.Type == errand.EventTask:
			task := event.Message.Text
			if level < 2 {
				task = truncate.Chars(task, 2000)
			}
			out.PrintLabeled(out.ApplyStyle(term.Bold, chatPrompt), term.Sanitize(task+strings.Repeat(" [image]", len(event.Message.Images))))
		case event.Type == errand.EventEnd:
			if answer := event.AnswerText(); answer != "" {
				if err := out.PrintAnswer(term.Sanitize(answer)); err != nil {
					return err
				}
			}
			e, status := newEndRecord(event), string(event.Status)
			if event.Error != "" {
				status += ": " + event.Error
			}
			out.PrintLine(term.Dim, "%s · %s · %s · %s", status, term.FormatCount(e.Steps, "step"), formatUsage(e.Usage), formatTime(event.Time))
			fmt.Fprintln(out)
		}
	}
	return nil
}
