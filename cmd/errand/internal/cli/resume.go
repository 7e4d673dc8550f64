package cli

import "github.com/spf13/cobra"

func (a *app) resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume ID [MESSAGE]",
		Short: "Resume a session",
		Long: `
Without a message, the last task resumes from where it stopped. A message is a
new task, or the answer if the agent has asked a question. The session's own
settings apply, and flags change them.`,
		Args:              a.requireArgCount(1, 3),
		ValidArgsFunction: a.completeSession,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 3 && args[2] != "-" {
				return a.requireArgCount(1, 2)(cmd, args)
			}
			session, err := a.loadSession(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			s, err := a.resolveSettings(session)
			if err != nil {
				return err
			}
			return a.runOnce(cmd.Context(), session, s, args[1:])
		},
	}
	a.addRunFlags(cmd)
	return cmd
}
