package pyruntime

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/pathutil"
	"github.com/errand/errand/sandbox"
)

// dataPaths are the system's data files that Python's libraries read.
var dataPaths = []string{
	// mimetypes raises if one of these exists and is unreadable.
	"/etc/mime.types", "/etc/httpd/mime.types", "/etc/httpd/conf/mime.types",
	"/etc/apache/mime.types", "/etc/apache2/mime.types", "/usr/local/etc/mime.types",
	"/usr/local/etc/httpd/conf/mime.types",
	// pwd, grp, Path.owner and platform.freedesktop_os_release.
	"/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/os-release",
	// Debian's matplotlib.
	"/usr/share/matplotlib", "/etc/matplotlibrc",
}

// addGrants adds the interpreter's paths to config, without modifying the caller's slices.
func (python *Interpreter) addGrants(config *sandbox.Config) {
	config.ReadPaths = slices.Concat(config.ReadPaths, fontPaths(), dataPaths, python.ReadPaths)
	config.ListPaths = slices.Clone(config.ListPaths)
	// The cache determines which program the next start runs.
	config.ProtectedPaths = append(slices.Clone(config.ProtectedPaths), CacheDir())
	for _, path := range python.SourcePaths {
		addSourceGrants(config, path)
	}
}

// addSourceGrants grants the code of an editable install, and not the rest of its
// project, which may contain secrets. A project in the workspace is served by config.Files.
func addSourceGrants(config *sandbox.Config, path string) {
	path, err := filepath.EvalSymlinks(path)
	workspace, _ := filepath.Abs(config.Workspace)
	if err != nil || config.Workspace != "" && pathutil.IsWithin(path, pathutil.Resolve(workspace)) {
		return
	}
	home, _ := os.UserHomeDir()
	if home, err := filepath.EvalSymlinks(home); err == nil && pathutil.IsWithin(home, path) {
		return
	}
	entries, err := os.ReadDir(path)
	if err != nil { // a module or a zip file
		config.ReadPaths = append(config.ReadPaths, path)
		return
	}
	config.ListPaths = append(config.ListPaths, path)
	inPackage := isPackage(path)
	for _, entry := range entries {
		name, child := entry.Name(), filepath.Join(path, entry.Name())
		if strings.HasPrefix(name, ".") || entry.Type()&os.ModeSymlink != 0 {
			continue
		}
		isCode := slices.Contains([]string{".py", ".so", ".dist-info", ".egg-info"}, filepath.Ext(name))
		if inPackage || isCode || name == "__pycache__" {
			config.ReadPaths = append(config.ReadPaths, child)
		} else if isPackage(child) {
			addSourceGrants(config, child)
		}
	}
}

func isPackage(directory string) bool {
	_, err := os.Stat(filepath.Join(directory, "__init__.py"))
	return err == nil
}
