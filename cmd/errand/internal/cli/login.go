package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/term"
	"github.com/errand/errand/internal/redact"
	"github.com/errand/errand/tools/mcp"
)

type loginFlags struct {
	clientID          string
	port              int
	logout, noBrowser bool
}

func (a *app) loginCommand() *cobra.Command {
	var flags loginFlags
	cmd := &cobra.Command{
		Use:   "login URL",
		Short: "Sign in to an MCP server",
		Long:  "\nSign in with a browser. The tokens are stored for that URL and refreshed.\nERRAND_MCP_CLIENT_SECRET holds the secret of a --client-id that has one.",
		Args:  a.requireArgCount(1, 1),
		RunE:  func(cmd *cobra.Command, args []string) error { return a.runLogin(cmd.Context(), args[0], flags) },
	}
	cmd.Flags().StringVar(&flags.clientID, "client-id", "", "<ID> a client that you registered with the server")
	cmd.Flags().Var(positiveIntValue{&flags.port}, "port", "<N> the port of http://127.0.0.1:N/callback")
	cmd.Flags().BoolVar(&flags.noBrowser, "no-browser", false, "only print the URL to open")
	cmd.Flags().BoolVar(&flags.logout, "logout", false, "revoke and delete the stored tokens")
	return cmd
}

func (a *app) runLogin(ctx context.Context, serverURL string, flags loginFlags) error {
	endpoint, err := redact.Parse(serverURL)
	if err != nil {
		return usagef("%w", err)
	}
	home, err := findHomeDirectory()
	if err != nil {
		return err
	}
	tokenDirectory := filepath.Join(home, mcp.TokenDirName)
	if flags.logout {
		return a.runLogout(ctx, serverURL, endpoint.Host, tokenDirectory)
	}
	err = mcp.Login(ctx, mcp.LoginConfig{
		URL: serverURL, TokenDir: tokenDirectory, ClientID: flags.clientID, ClientSecret: os.Getenv("ERRAND_MCP_CLIENT_SECRET"), Port: flags.port,
		OpenBrowser: func(authorizationURL string) error {
			a.stderr.PrintLine(term.Plain, "To sign in, open this URL in a browser on this machine:\n%s", authorizationURL)
			if !flags.noBrowser {
				openBrowser(authorizationURL)
			}
			return nil
		},
	})
	if err == nil {
		a.stderr.PrintLine(term.Plain, "Signed in to %s.", endpoint.Host)
	}
	return err
}

func (a *app) runLogout(ctx context.Context, serverURL, host, tokenDirectory string) error {
	const remediation = "They may still be valid, so remove Errand's access in your account with that service"
	deleted, err := mcp.Logout(ctx, serverURL, tokenDirectory)
	switch {
	case !deleted && err != nil:
		return err
	case !deleted:
		a.stderr.PrintLine(term.Plain, "No tokens are stored for that URL.")
	case errors.Is(err, mcp.ErrRevocationUnsupported):
		a.stderr.PrintLine(term.Yellow, "Deleted the tokens for %s, but %v. %s.", host, err, remediation)
	case err != nil:
		return fmt.Errorf("deleted the tokens for %s, but revocation failed: %w. %s", host, err, remediation)
	default:
		a.stderr.PrintLine(term.Plain, "Revoked and deleted the tokens for %s.", host)
	}
	return nil
}

// openBrowser starts $BROWSER or the system's URL handler. A failure is ignored, since the caller has printed url.
func openBrowser(url string) {
	cmd := exec.Command("xdg-open", url)
	switch browser := os.Getenv("BROWSER"); {
	case browser != "":
		cmd = exec.Command(browser, url)
	case runtime.GOOS == "darwin":
		cmd = exec.Command("open", url)
	case runtime.GOOS == "windows":
		cmd = exec.Command("rundll32", "url.dll,FileProtocolHandler", url)
	}
	go func() { _ = cmd.Run() }()
}
