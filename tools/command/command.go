// Package command makes a tool of a program in any language.
package command

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/child"
	"github.com/errand/errand/internal/readable"
)

// MaxOutput is how many bytes a program may print. Past it, the program is killed and the call fails.
const MaxOutput = 16 << 20

// A Config describes a program that reads its arguments as one line of JSON, and prints its result.
type Config struct {
	Name        string
	Description string
	Parameters  *errand.Schema
	// Command is the program and its arguments. No shell reads it, and nothing from the model is added to it.
	Command []string
	// Dir is the working directory. Empty means the current directory.
	Dir string
	// Env holds NAME=value pairs. Of Errand's own environment the program gets only PATH, HOME and the like.
	Env []string
	// With no Level, each call waits for approval.
	Level errand.Level
}

// Tool fails if the program cannot be found. A call that ends, for whatever reason, leaves none of its processes behind.
// An exit status other than zero is an error, with the end of what was printed. Python gets a printed JSON object or list as a value.
func Tool(config Config) (errand.Tool, error) {
	program := child.Program{Command: config.Command, Dir: config.Dir, Env: config.Env}
	if _, err := program.Path(); err != nil {
		return errand.Tool{}, fmt.Errorf("tool %s: %w", config.Name, err)
	}
	tool := errand.Tool{Name: config.Name, Description: config.Description, Parameters: config.Parameters, Level: cmp.Or(config.Level, errand.Write)}
	if config.Level == "" {
		tool.Confirm = config.Name + " runs a program, and was given no level."
	}
	tool.Run = func(ctx context.Context, args json.RawMessage) (any, error) {
		var line bytes.Buffer
		if err := json.Compact(&line, args); err != nil {
			return nil, err
		}
		line.WriteByte('\n')
		program := program
		program.Env = slices.Concat(program.Env, errand.CallerFrom(ctx).Environ())
		text, err := program.Run(ctx, line.Bytes(), MaxOutput)
		if err != nil {
			return nil, err
		}
		text = strings.ToValidUTF8(strings.TrimRight(strings.TrimPrefix(text, "\uFEFF"), "\r\n"), "\uFFFD")
		if (strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")) && json.Valid([]byte(text)) {
			return errand.Output{Value: readable.JSON([]byte(text))}, nil
		}
		return text, nil
	}
	return tool, nil
}
