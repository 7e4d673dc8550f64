// Errand runs language-model agents from the command line.
package main

import (
	"os"

	"github.com/errand/errand/cmd/errand/internal/cli"
)

// version is set by the linker.
var version = "dev"

func main() { os.Exit(cli.Main(version)) }
