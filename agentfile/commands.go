package agentfile

import "strings"

// ReplaceServerCommands returns a copy of s in which replace has mapped the command of each MCP server that has arguments,
// in sub-agents too. Any argument may be a password, so a front end uses it to keep these commands out of a session's log.
// If s has a File, replace gets the secrets that [Spec.MarshalJSON] omits already redacted, since [Build] reads them again.
func (s *Spec) ReplaceServerCommands(replace func(command []string) []string) *Spec {
	replaced := s.clone()
	replaced.replaceServerCommands(func(command []string) []string {
		if s.File != "" {
			command = strings.Split(redactSecrets(command...), argSeparator)
		}
		return replace(command)
	})
	return replaced
}

func (s *Spec) replaceServerCommands(replace func(command []string) []string) {
	for _, tools := range [][]Tool{s.Tools, s.MCP} {
		for i := range tools {
			if len(tools[i].MCP) > 1 {
				tools[i].MCP = replace(tools[i].MCP)
			}
		}
	}
	for i := range s.Agents {
		s.Agents[i].replaceServerCommands(replace)
	}
}
