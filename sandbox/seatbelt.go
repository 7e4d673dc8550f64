//go:build darwin || (linux && (amd64 || arm64))

package sandbox

import (
	"fmt"
	"strings"
)

const profileBase = `(version 1)
(deny default)
(allow signal (target self))
(allow process-info* (target self))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.version" "kern.hostname" "kern.argmax" "kern.maxfilesperproc" "kern.usrstack64"))
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow file-map-executable)
(allow file-read* file-write-data (literal "/dev/null"))
`

// buildSeatbeltArgs returns the arguments that have macOS's sandbox-exec enforce g and
// let it run the given programs. Paths go as parameters, so none is ever parsed
// as part of the profile. It builds on Linux too, where its tests run.
func buildSeatbeltArgs(g *grants, programs []string) []string {
	var args []string
	var profile strings.Builder
	profile.WriteString(profileBase)
	addRules := func(format string, paths ...string) {
		for _, path := range paths {
			name := fmt.Sprintf("P%d", len(args)/2)
			args = append(args, "-D", name+"="+path)
			fmt.Fprintf(&profile, format+"\n", `(param "`+name+`")`)
		}
	}
	addRules("(allow process-exec file-read* (literal %s))", programs...)
	addRules("(allow file-read* (subpath %s))", g.read...)
	addRules("(allow file-read-data (require-all (subpath %s) (vnode-type DIRECTORY)))", g.list...)
	addRules("(allow file-read* file-write* (subpath %s))", g.write...)
	return append(args, "-p", profile.String())
}
