// Package pyfile makes tools of the functions in a user's Python file. They are the user's own code, and run unconfined.
package pyfile

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/child"
	"github.com/errand/errand/internal/schema"
	"github.com/errand/errand/internal/toolname"
)

//go:embed host/*.py
var hostFiles embed.FS

// launcher reads the host's modules from the first line of its input, since Windows limits the length of a command line.
const launcher = `import sys
if sys.path[0] == "": del sys.path[0]
if sys.version_info < (3, 9): sys.exit("Python 3.9 or later is required")
import json, types
for name, source in json.loads(sys.stdin.buffer.readline()):
    sys.modules[name] = module = types.ModuleType(name)
    exec(compile(source, "<" + name + ">", "exec"), vars(module))
module.main(sys.argv[1])`

const (
	loadTimeout  = 90 * time.Second
	maxFileBytes = 4 << 20
)

// Options configure the process that runs a file.
type Options struct {
	// Python names the interpreter. Empty means python3 or python, on PATH.
	Python string
	// Dir is the working directory. Empty means the current directory.
	Dir string
	// Env holds NAME=value pairs. The process also inherits PATH and similar variables, and those whose names the file has in quotes.
	Env []string
	// Getenv reads the quoted variables. Nil means [os.Getenv].
	Getenv func(name string) string
	// Stderr, if not nil, receives the file's standard output and standard error.
	Stderr io.Writer
}

// A File is a Python file, loaded in a process of its own. Its functions run one at a time, and share the file's variables.
// After a crash or a timeout, the next call loads the file again.
type File struct {
	// Tools has an entry for each public function, and for each tool that the file registers with smolagents or pydantic-ai.
	Tools []errand.Tool
	// Notices name each tool of the file that is not in Tools, and why.
	Notices []string

	path        string
	program     child.Program
	stderr      io.Writer
	lifetimeCtx context.Context
	cancel      context.CancelCauseFunc

	lock    chan struct{} // guards the fields below; a channel, so that a wait can be cancelled
	process *child.Process
	decoder *json.Decoder
}

// A functionKey identifies a function across reloads. index counts earlier tools of the same name.
type functionKey struct {
	name  string
	index int
}

type hostResponse struct {
	Tools []struct {
		Name, Description string
		Parameters        json.RawMessage
		Returns           json.RawMessage
	}
	Notices []string
	errand.Output
	Error string
}

// Open executes the file as an import would. ctx does not limit the lifetime of the File.
func Open(ctx context.Context, path string, options Options) (*File, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	env, err := collectNamedVariables(path, options.Getenv)
	if err != nil {
		return nil, err
	}
	f := &File{path: path, stderr: options.Stderr, lock: make(chan struct{}, 1)}
	python, err := findInterpreter(options.Python)
	if err != nil {
		return nil, fmt.Errorf("%s needs Python; install it, or name it in ERRAND_PYTHON: %w", path, err)
	}
	f.program = child.Program{Command: []string{python, "-B", "-u", "-c", launcher, path}, Dir: options.Dir, Env: append(env, options.Env...)}
	f.lifetimeCtx, f.cancel = context.WithCancelCause(context.Background())
	if err := f.loadTools(ctx); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func findInterpreter(name string) (string, error) {
	path, err := exec.LookPath(cmp.Or(name, "python3"))
	if err != nil && name == "" {
		path, err = exec.LookPath("python")
	}
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// collectNamedVariables returns the environment variables whose names appear in quotes in the file, so that
// os.environ["NAME"] works without exposing every API key to the file's libraries and child processes.
func collectNamedVariables(path string, getenv func(string) string) (env []string, err error) {
	if info, err := os.Stat(path); err == nil && (info.Size() > maxFileBytes || !info.Mode().IsRegular()) {
		return nil, fmt.Errorf("%s must be a file of at most %d MiB", path, maxFileBytes>>20)
	}
	source, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if getenv == nil {
		getenv = os.Getenv
	}
	seen := map[string]bool{}
	for _, quoted := range regexp.MustCompile(`["']([A-Za-z_]\w*)["']`).FindAllSubmatch(append(source, `"PYTHONPATH"`...), -1) {
		name := string(quoted[1])
		if value := getenv(name); value != "" && !seen[name] {
			env, seen[name] = append(env, name+"="+value), true
		}
	}
	return env, nil
}

func (f *File) loadTools(ctx context.Context) error {
	loaded, err := f.startHost(ctx)
	if err != nil {
		return err
	}
	if f.Notices = loaded.Notices; len(loaded.Tools) == 0 {
		return errors.New(strings.Join(append([]string{f.path + " defines no public function"}, f.Notices...), "; "))
	}
	names, occurrenceCounts := toolname.Set{}, map[string]int{}
	for _, function := range loaded.Tools {
		key := functionKey{function.Name, occurrenceCounts[function.Name]}
		occurrenceCounts[function.Name]++
		tool := errand.Tool{Name: names.Claim(function.Name), Description: toolname.Describe(function.Name, function.Description)}
		parameters, err := schema.ParseExternal(function.Parameters)
		if err != nil {
			return fmt.Errorf("%s: the parameters of %s: %w", f.path, function.Name, err)
		}
		tool.Parameters = (*errand.Schema)(parameters)
		if result, err := schema.ParseExternal(function.Returns); err == nil {
			tool.Returns = result.TypeHint()
		}
		tool.Run = func(ctx context.Context, args json.RawMessage) (any, error) {
			return f.callFunction(ctx, key, args)
		}
		f.Tools = append(f.Tools, tool)
	}
	return nil
}

func (f *File) startHost(ctx context.Context) (_ *hostResponse, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, loadTimeout, fmt.Errorf("timed out after %s", loadTimeout))
	defer cancel()
	var modules [][2]string
	for _, name := range []string{"errand_docstrings", "errand_proxies", "errand_loader", "errand_hints", "errand_functions", "errand_host"} {
		source, err := hostFiles.ReadFile("host/" + name + ".py")
		if err != nil {
			return nil, err
		}
		modules = append(modules, [2]string{name, string(source)})
	}
	if f.process, err = f.program.Open(`{"errand":`, errand.MaxResultBytes, f.stderr); err != nil {
		return nil, err
	}
	f.decoder = json.NewDecoder(f.process)
	loaded, err := f.roundTrip(ctx, modules)
	if err == nil && loaded.Error != "" {
		err = errors.New(loaded.Error)
		f.stopHost()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load %s: %w", f.path, err)
	}
	return loaded, nil
}

// roundTrip sends one request and reads the response. After an error the host process has been stopped.
func (f *File) roundTrip(ctx context.Context, request any) (*hostResponse, error) {
	process := f.process
	stopKill := context.AfterFunc(ctx, process.Kill)
	var response hostResponse
	err := json.NewEncoder(process).Encode(request)
	if err == nil {
		err = f.decoder.Decode(&response)
	}
	if killed := !stopKill(); killed || err != nil {
		f.stopHost()
		if err != nil && killed {
			return nil, process.WithStderr(context.Cause(ctx))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the Python process exited (%w)", process.End())
	}
	return &response, nil
}

func (f *File) callFunction(ctx context.Context, key functionKey, args json.RawMessage) (any, error) {
	select {
	case f.lock <- struct{}{}:
		defer func() { <-f.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := cmp.Or(context.Cause(f.lifetimeCtx), ctx.Err()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(f.lifetimeCtx, cancel)()
	if f.process == nil {
		if _, err := f.startHost(ctx); err != nil {
			return nil, err
		}
	}
	response, err := f.roundTrip(ctx, map[string]any{"name": key.name, "index": key.index, "args": args, "env": errand.CallerFrom(ctx).Environ()})
	if err != nil {
		return nil, fmt.Errorf("%s: %w. The call may have taken effect. The next one loads the file again", filepath.Base(f.path), err)
	}
	if response.Error != "" {
		return nil, errors.New(response.Error)
	}
	return response.Output, nil
}

func (f *File) stopHost() {
	if f.process != nil {
		_ = f.process.Close()
		f.process = nil
	}
}

// Close kills the file's process tree.
func (f *File) Close() error {
	f.cancel(errors.New("the Python file is closed"))
	f.lock <- struct{}{}
	f.stopHost()
	<-f.lock
	return nil
}
