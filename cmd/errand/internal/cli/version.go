package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  a.requireArgCount(0, 0),
		RunE:  func(*cobra.Command, []string) error { return a.printVersion() },
	}
}

func (a *app) printVersion() error {
	version := a.version
	if info, ok := debug.ReadBuildInfo(); ok && version == "dev" && len(info.Main.Version) > 0 && info.Main.Version[0] == 'v' {
		version = info.Main.Version // go install sets no linker flags
	}
	_, err := fmt.Fprintf(a.stdout, "errand %s (%s, %s/%s)\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
