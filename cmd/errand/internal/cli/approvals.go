package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/term"
)

func (a *app) approvalsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approvals",
		Short: "List the calls that wait for a decision",
		Args:  a.requireArgCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			db, err := a.openStore(cmd.Context())
			if err != nil {
				return err
			}
			hint := "Nothing is waiting."
			err = forEachItem(cmd.Context(), db.Approvals, func(request errand.Approval) bool {
				if a.flags.JSON {
					return a.writeJSON(request) == nil
				}
				a.stdout.PrintLine(term.Bold, "%s %s  since %s", request.Session, request.Place, formatTime(request.Time))
				a.stdout.PrintApproval(request)
				if failure, _ := db.FindNotifyFailure(cmd.Context(), request.Session, request.Place); failure != "" {
					a.stdout.PrintLine(term.Yellow, "  The notification was not sent: %s", failure)
				}
				fmt.Fprintln(a.stdout)
				hint = `errand approve ID [CALL] · errand deny ID [CALL] · errand resume ID "ANSWER"`
				return true
			})
			if err == nil && !a.flags.JSON {
				a.stderr.PrintLine(term.Dim, "%s", hint)
			}
			return err
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}
