package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/tools/mcp"
)

func (a *app) mcpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Offer the agent as an MCP server, on standard input and output",
		Long:  "\nA call that needs approval is put to the client's user, if the client can ask.\nOtherwise it waits for errand approve.",
		Args:  a.requireArgCount(0, 0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.serveMCP(cmd.Context()) },
	}
	a.addAgentFlags(cmd)
	return cmd
}

func (a *app) serveMCP(ctx context.Context) error {
	s, err := a.resolveSettings(nil)
	a.flags.JSON = false // standard output is the protocol's
	if err != nil {
		return err
	}
	db, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	built, err := a.buildAgent(ctx, s)
	if err != nil {
		return err
	}
	defer built.Close()
	return mcp.Serve(ctx, built.Agent, os.Stdin, os.Stdout, mcp.ServeOptions{
		Version: a.version,
		New: func(ctx context.Context) (*errand.Session, error) {
			session, err := db.New(ctx)
			if err != nil {
				return nil, err
			}
			return session, s.logSettings(ctx, session, built)
		},
		Load: func(ctx context.Context, id string) (*errand.Session, error) {
			session, err := db.Load(ctx, id)
			if err == nil && !s.matchesLogged(session, built) {
				return nil, fmt.Errorf("session %s belongs to another agent", id)
			}
			return session, err
		},
	})
}
