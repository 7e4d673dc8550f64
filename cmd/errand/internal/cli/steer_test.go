//go:build unix

package cli

import "testing"

func TestChatSteering(t *testing.T) {
	d := newFixture(t, "call wait {}", "echo")
	d.writeFile("wait.yaml", "action_type: tool_calling\ntools: [{name: wait, level: read, command: [sh, -c, 'until [ -e release ]; do sleep 0.05; done']}]\n")
	w := d.startOnTerminal(80, d.newCommand("chat", "-f", "wait.yaml"))
	w.waitAndType(`>$`, "Price it\r")
	w.waitAndType(`Running wait`, "用欧元x\x7f")
	w.waitAndType(`\n> 用欧元$`, "\r/usage\rhalf a li")
	w.waitAndType(`(?s)for the next step.*\n> half a li$`, "")
	d.writeFile("release", "")
	w.waitAndType(`(?s)\n用欧元\n+2 steps.*> /usage\nThis session has used.*> half a li$`, "\x15/exit\r")
	w.waitForExit(0)
}
