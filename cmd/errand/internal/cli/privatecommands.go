package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/errand/errand"
	"github.com/errand/errand/agentfile"
)

// The arguments of an MCP server's command may include a password. The log has the program and a reference in their place,
// and a file in the session's directory has the commands.
const (
	privateCommandsName    = "mcp-commands.json"
	privateCommandsPattern = "(arguments in " + privateCommandsName + " #%d)"
)

func readPrivateCommands(session *errand.Session) (commands [][]string, err error) {
	encoded, err := os.ReadFile(filepath.Join(session.Dir(), privateCommandsName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal(encoded, &commands)
	return commands, err
}

// withholdCommands returns spec with references in place of its commands. It returns the new content of their file, or nil if that is unchanged.
func withholdCommands(session *errand.Session, spec *agentfile.Spec) (withheld *agentfile.Spec, updated [][]string, err error) {
	commands, err := readPrivateCommands(session)
	withheld = spec.ReplaceServerCommands(func(command []string) []string {
		index := slices.IndexFunc(commands, func(stored []string) bool { return slices.Equal(stored, command) })
		if index < 0 {
			index, commands = len(commands), append(commands, command)
			updated = commands
		}
		return []string{command[0], fmt.Sprintf(privateCommandsPattern, index)}
	})
	return withheld, updated, err
}

// writePrivateCommands replaces the file atomically. Only the user can read it.
func writePrivateCommands(session *errand.Session, commands [][]string) error {
	if err := os.MkdirAll(session.Dir(), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(session.Dir(), privateCommandsName)
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if err := errors.Join(json.NewEncoder(temp).Encode(commands), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), filepath.Join(session.Dir(), privateCommandsName))
}

// restoreCommands reverses withholdCommands.
func restoreCommands(session *errand.Session, spec *agentfile.Spec) (*agentfile.Spec, error) {
	commands, err := readPrivateCommands(session)
	restored := spec.ReplaceServerCommands(func(command []string) []string {
		var index uint
		if _, scanErr := fmt.Sscanf(command[1], privateCommandsPattern, &index); scanErr != nil { // an older log has the command itself
			return command
		}
		if index >= uint(len(commands)) {
			err = errors.Join(err, fmt.Errorf("the arguments of %s are missing from %s", command[0], filepath.Join(session.Dir(), privateCommandsName)))
			return command
		}
		return commands[index]
	})
	return restored, err
}
