package agentfile

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/child"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/treehash"
)

// Fingerprint returns a hash that changes with the Spec, the variables that it refers to, and the local files that define
// the agent: its schema, its skills, each tool's program and scripts, and the files of the same type in a script's directory tree.
// It omits the files of [Spec.ListDataPaths], which a run may change.
func (s *Spec) Fingerprint(options Options) (string, error) {
	hash := sha256.New()
	err := s.writeFingerprint(hash, newExpander(options)) // Build reports the expander's errors
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func (s *Spec) writeFingerprint(hash io.Writer, e *expander) error {
	own := plainSpec(*s)
	own.APIKey, own.Agents, own.VerbosityLevel, own.JSON = "", nil, nil, false
	data, err := lenientjson.Marshal(own)
	if err != nil {
		return err
	}
	fmt.Fprintln(hash, e.expandText("", string(data)))
	if s.Schema != "" && !isJSON(s.Schema) {
		treehash.Write(hash, e.expandPath("schema", s.Schema), nil)
	}
	for _, dir := range s.Skills {
		treehash.Write(hash, e.expandPath("skills", dir), nil)
	}
	for _, tool := range slices.Concat(s.Tools, s.MCP) {
		fmt.Fprintln(hash, e.expandEnv(tool.Env))
		files := tool.findFiles(e)
		for _, program := range files.programs {
			treehash.Write(hash, program, nil)
		}
		for _, source := range files.sources {
			treehash.Write(hash, source.directory, func(path string, _ fs.FileInfo) bool { return filepath.Ext(path) == source.extension })
		}
	}
	for i := range s.Agents {
		if err := s.Agents[i].writeFingerprint(hash, e); err != nil {
			return err
		}
	}
	return nil
}

// ListDataPaths returns the local files and directories that the agent and its sub-agents are known to read data from: the workspace,
// attachments and allow_read, and each tool's working directory, the directories of its scripts, and the paths among its arguments.
func (s *Spec) ListDataPaths(options Options) []string {
	e := newExpander(options) // Build reports its errors
	paths := e.expandEach("", slices.Concat([]string{s.Workspace}, s.Attach, s.AllowRead), e.expandPath)
	for _, tool := range slices.Concat(s.Tools, s.MCP) {
		paths = append(paths, tool.findFiles(e).dataPaths...)
	}
	for i := range s.Agents {
		paths = append(paths, s.Agents[i].ListDataPaths(options)...)
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return path == "" })
}

// toolFiles are the local files of a tool entry. A path may be empty, or not exist.
type toolFiles struct {
	programs  []string // the executable and the scripts
	sources   []sourceTree
	dataPaths []string
}

// A sourceTree is the files with one extension in a directory tree.
type sourceTree struct{ directory, extension string }

func (t Tool) findFiles(e *expander) (files toolFiles) {
	dir := e.expandPath("dir", t.Dir)
	files.dataPaths = []string{dir}
	if isPythonFile(t.Name) {
		files.addScript(e.expandPath("tools", t.Name))
	}
	command := e.expandCommand("command", slices.Concat(t.Command, t.MCP))
	if len(command) == 0 || isURL(command[0]) {
		return files
	}
	if program, err := (child.Program{Command: command, Dir: dir}).Path(); err == nil {
		if !files.addScript(program) {
			files.programs = append(files.programs, program)
		}
	}
	for i, arg := range command[1:] {
		if _, value, found := strings.Cut(arg, "="); found {
			arg = value
		}
		if !filepath.IsAbs(arg) {
			arg = filepath.Join(dir, arg)
		}
		if command[i] == "-m" { // Python's option for a module
			files.sources = append(files.sources, sourceTree{dir, ".py"})
		} else if !files.addScript(arg) {
			files.dataPaths = append(files.dataPaths, arg) // also if it does not exist, since a tool may create it
		}
	}
	return files
}

// addScript adds path and its directory tree, and reports true, if path is a script.
func (f *toolFiles) addScript(path string) bool {
	extension := filepath.Ext(path)
	if info, err := os.Stat(path); err != nil || info.IsDir() || !slices.Contains(strings.Fields(".py .js .mjs .cjs .ts .sh .rb .php .pl .lua .R .go .ps1"), extension) {
		return false
	}
	f.programs = append(f.programs, path)
	f.sources, f.dataPaths = append(f.sources, sourceTree{filepath.Dir(path), extension}), append(f.dataPaths, filepath.Dir(path))
	return true
}
