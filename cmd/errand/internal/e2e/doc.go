// Package e2e has only tests. They build the command, and use it as a person or a script would.
//
// By default a few runs are killed and resumed. The full check, on Linux, is:
//
//	go test ./internal/e2e -run TestKills -v -timeout 1h -kills 200
package e2e
