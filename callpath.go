package errand

import "strings"

// A CallPath identifies a call by its position in the session's call tree. "3.1" is the first call of the third reply,
// "3.1/2" the second call made by that call's Python, and "3.1/2.1" a call of the sub-agent that runs as "3.1".
type CallPath string

// Parent returns the path of the call within which p was made, or "" at the top level.
func (p CallPath) Parent() CallPath { return p[:max(0, strings.LastIndexByte(string(p), '/'))] }

// contains reports whether other is p or a descendant of p.
func (p CallPath) contains(other CallPath) bool {
	return other == p || strings.HasPrefix(string(other), string(p)+"/")
}

func (p CallPath) child(name string) CallPath {
	if p == "" {
		return CallPath(name)
	}
	return p + "/" + CallPath(name)
}
