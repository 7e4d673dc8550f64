package agentfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/errand/errand/internal/treehash"
)

// moduleExtensions lists, for each scripting language, the extensions of the files that a script can load as code.
var moduleExtensions = [][]string{
	{".py", ".pyc", ".pyw", ".so", ".pyd"},
	{".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".node"},
	{".sh", ".bash", ".zsh"}, {".rb"}, {".pl", ".pm"}, {".php"}, {".lua"}, {".r"}, {".ps1", ".psm1"},
}

// Beyond these limits, a script is assumed to refer to the workspace.
const (
	maxScannedEntries = 5000
	maxScannedBytes   = 16 << 20
)

// guardModules guards the modules that script could load from a workspace under its directory, as Python does with
// "import data.helper". So that the agent can still write scripts freely, it guards them only if the code names the workspace.
func (b *builder) guardModules(script string) {
	if b.Workspace.Dir == "" {
		return
	}
	script, scriptErr := filepath.EvalSymlinks(script)
	workspace, workspaceErr := filepath.EvalSymlinks(b.Workspace.Dir)
	script, _ = filepath.Abs(script)
	relative, err := filepath.Rel(filepath.Dir(script), workspace)
	if scriptErr != nil || workspaceErr != nil || err != nil || relative == "." || !filepath.IsLocal(relative) {
		return
	}
	extensions := listModuleExtensions(script)
	if slices.Contains(extensions, ".py") { // with one of these, the workspace would shadow an installed package of its name
		b.guardPaths(filepath.Join(workspace, "__init__.py"), filepath.Join(workspace, "__init__.pyc"))
	}
	if len(extensions) > 0 && isReferenced(script, workspace, extensions) {
		for _, extension := range extensions {
			b.guardPaths(filepath.Join(workspace, "*"+extension))
		}
	}
}

// listModuleExtensions returns those of the language of script, which may be a Python package, or, for a script with only a #! line, of every language.
func listModuleExtensions(script string) []string {
	for _, extensions := range moduleExtensions {
		if slices.Contains(extensions, strings.ToLower(filepath.Ext(script))) {
			return extensions
		}
	}
	if pathExists(filepath.Join(script, "__main__.py")) || pathExists(filepath.Join(script, "__init__.py")) {
		return moduleExtensions[0]
	}
	file, err := os.Open(script)
	if err != nil {
		return nil
	}
	defer file.Close()
	var start [2]byte
	if _, _ = file.Read(start[:]); string(start[:]) == "#!" {
		return slices.Concat(moduleExtensions...)
	}
	return nil
}

// isReferenced reports whether script, or a module beside or below it, names workspace in an import or in a path.
func isReferenced(script, workspace string, extensions []string) (referenced bool) {
	name := regexp.QuoteMeta(filepath.Base(workspace))
	reference := regexp.MustCompile(`(?i)\b(?:from|import|use|require|source)\b[^\n#]*\b` + name + `\b|["'/\\]` + name + `["'/\\.]`)
	entryCount, byteCount := 0, int64(0)
	_ = filepath.WalkDir(filepath.Dir(script), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if entry.IsDir() && (path == workspace || path != filepath.Dir(script) && treehash.IsDependencyDirectory(path)) {
			return fs.SkipDir
		}
		entryCount++
		if path == script || slices.Contains(extensions, strings.ToLower(filepath.Ext(path))) {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				if byteCount += info.Size(); byteCount <= maxScannedBytes {
					source, _ := os.ReadFile(path)
					referenced = reference.Match(source)
				}
			}
		}
		if referenced = referenced || entryCount > maxScannedEntries || byteCount > maxScannedBytes; referenced {
			return fs.SkipAll
		}
		return nil
	})
	return referenced
}
