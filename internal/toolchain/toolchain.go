// Package toolchain finds the directories and environment variables that the programs on PATH need in a sandbox.
package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/pathutil"
)

// Toolchains are what a sandbox adds for its subprocesses.
type Toolchains struct {
	// SystemPaths hold only public files: the system's directories and package caches.
	SystemPaths []string
	// OtherPaths are the remaining toolchains. They may contain the user's own files.
	OtherPaths []string
	Env        []string // NAME=value pairs
}

// systemPatterns match the system's configuration files that programs read. The rest of /etc may hold credentials.
var systemPatterns = []string{
	"/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/hosts", "/etc/services", "/etc/protocols", "/etc/os-release",
	"/etc/ld.so.*", "/etc/alternatives", "/etc/terminfo", "/etc/locale.alias", "/etc/timezone", "/etc/magic", "/etc/fonts",
	"/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/ca-trust", "/etc/crypto-policies", "/etc/java*", "/etc/python3*", "/etc/perl",
	"/proc/filesystems", "/proc/stat", "/proc/loadavg", "/proc/uptime", "/proc/version", "/proc/cgroups", "/proc/sys/vm/overcommit_memory",
	"/sys/kernel/mm/transparent_hugepage", "/usr/*-linux-*", "/nix/store", "/gnu/store",
}

var systemPrefixes = []string{"/", "/usr", "/usr/local"}

// prefixEntries are the entries of an installation prefix that are granted.
// The whole prefix never is, since a directory with a bin can be a project or a home directory.
var prefixEntries = []string{"bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg"}

// entriesByMarker lists the further entries of a prefix that contains the marker.
var entriesByMarker = map[string][]string{
	"bin/gofmt":     {"api", "go.env", "misc", "pkg", "src", "VERSION"},
	"bin/java":      {"conf", "jmods", "release"},
	"bin/mvn":       {"boot"},
	"bin/rustup":    {"git", "registry"},
	"libexec/pyenv": {"plugins", "pyenv.d", "shims", "version", "versions"},
	"conda-meta":    {"x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu"},
	"bin/brew":      {"Cellar", "opt"},
}

// Discover returns the system's directories, the toolchains on PATH and under /opt, and Go's and Rust's package caches.
// The directory of pythonExecutable joins PATH. No path is within workspace, which has its own rules.
// The file system is searched again when the environment changes, and after cacheDuration.
func Discover(pythonExecutable, workspace string) Toolchains {
	cache.Lock()
	if key := append(os.Environ(), pythonExecutable); !slices.Equal(key, cache.key) || time.Now().After(cache.expiry) {
		cache.key, cache.toolchains, cache.expiry = key, searchFileSystem(pythonExecutable), time.Now().Add(cacheDuration)
	}
	all := cache.toolchains
	cache.Unlock()
	if workspace != "" {
		workspace, _ = filepath.Abs(workspace)
		workspace = pathutil.Resolve(workspace)
	}
	excludeWorkspace := func(paths []string) []string {
		return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return pathutil.IsWithin(path, workspace) })
	}
	return Toolchains{excludeWorkspace(all.SystemPaths), excludeWorkspace(all.OtherPaths), slices.Clone(all.Env)}
}

const cacheDuration = time.Minute

// cache holds the result of the latest search, which takes longer than the rest of a sandbox's start.
var cache struct {
	sync.Mutex
	key        []string
	expiry     time.Time
	toolchains Toolchains
}

func searchFileSystem(pythonExecutable string) Toolchains {
	home, _ := os.UserHomeDir()
	searchPath := buildSearchPath(filepath.Dir(pythonExecutable))
	systemPaths, otherPaths := []string{pythonExecutable}, slices.Clone(searchPath)
	for _, pattern := range systemPatterns {
		matches, _ := filepath.Glob(pattern) // the patterns are valid
		systemPaths = append(systemPaths, matches...)
	}
	for _, prefix := range systemPrefixes {
		systemPaths = append(systemPaths, listPrefixEntries(prefix, home)...)
	}
	for _, prefix := range listPrefixes(searchPath) {
		otherPaths = append(otherPaths, listPrefixEntries(prefix, home)...)
	}
	result := Toolchains{Env: []string{
		"PATH=" + strings.Join(searchPath, string(os.PathListSeparator)), "LANG=C.UTF-8", "TERM=dumb",
		// Without these, Go and Cargo report a network error for a missing package, and git an unreadable /etc/gitconfig.
		"GOPROXY=off", "GOTOOLCHAIN=local", "CARGO_NET_OFFLINE=true", "GIT_CONFIG_NOSYSTEM=1",
		// Bytecode would be journaled as a change, and can be stale after an edit within the same second.
		"PYTHONDONTWRITEBYTECODE=1",
		// Root cannot change a file's owner in the sandbox. This is the default for other users.
		"TAR_OPTIONS=--no-same-owner",
	}}
	// These default to a directory under HOME, which is another one in the sandbox.
	goPath, _, _ := strings.Cut(cmp.Or(os.Getenv("GOPATH"), filepath.Join(home, "go")), string(os.PathListSeparator))
	for _, variable := range []struct {
		name, defaultPath string
		isReadable        bool
	}{
		{"GOMODCACHE", filepath.Join(goPath, "pkg", "mod"), true},
		{"RUSTUP_HOME", filepath.Join(home, ".rustup"), true},
		{"CARGO_HOME", filepath.Join(home, ".cargo"), false},
		{"JAVA_HOME", "", false},
		{"VIRTUAL_ENV", "", false},
	} {
		path := cmp.Or(os.Getenv(variable.name), variable.defaultPath)
		if _, err := os.Stat(path); err == nil && filepath.IsAbs(path) {
			result.Env = append(result.Env, variable.name+"="+path)
			if variable.isReadable {
				systemPaths = append(systemPaths, path)
			}
		}
	}
	home = pathutil.Resolve(home)
	resolvePaths := func(paths []string) (resolved []string) {
		for _, path := range paths {
			path, err := pathutil.EvalSymlinks(path)
			isGranted := pathutil.IsWithinAny(path, resolved) || pathutil.IsWithinAny(path, result.SystemPaths)
			if err == nil && !isGranted && !pathutil.IsWithin(home, path) {
				resolved = append(resolved, path)
			}
		}
		return resolved
	}
	result.SystemPaths = resolvePaths(systemPaths)
	result.OtherPaths = resolvePaths(otherPaths)
	return result
}

// buildSearchPath returns the absolute entries of PATH and pythonDirectory, which comes first unless a virtual environment is active.
func buildSearchPath(pythonDirectory string) (directories []string) {
	candidates := append(filepath.SplitList(os.Getenv("PATH")), "/usr/local/bin", "/usr/bin", "/bin")
	if os.Getenv("VIRTUAL_ENV") == "" && !slices.Contains(candidates, pythonDirectory) {
		directories = []string{pythonDirectory}
	}
	for _, directory := range append(candidates, pythonDirectory) {
		if filepath.IsAbs(directory) && !slices.Contains(directories, filepath.Clean(directory)) {
			directories = append(directories, filepath.Clean(directory))
		}
	}
	return directories
}

// listPrefixes returns the installation prefixes of the directories on searchPath, of the links in them, and under /opt.
func listPrefixes(searchPath []string) []string {
	directories, _ := filepath.Glob("/opt/*/bin")
	for _, directory := range searchPath {
		directory = pathutil.Resolve(directory)
		directories = append(directories, directory)
		if directory == "/usr/bin" || directory == "/usr/sbin" { // their links stay within /usr
			continue
		}
		entries, _ := os.ReadDir(directory)
		for _, entry := range entries {
			if entry.Type() == os.ModeSymlink {
				directories = append(directories, filepath.Dir(pathutil.Resolve(filepath.Join(directory, entry.Name()))))
			}
		}
	}
	prefixes := slices.Clone(systemPrefixes)
	for _, directory := range directories {
		if name := filepath.Base(directory); (name == "bin" || name == "shims") && !slices.Contains(prefixes, filepath.Dir(directory)) {
			prefixes = append(prefixes, filepath.Dir(directory))
		}
	}
	return prefixes[len(systemPrefixes):]
}

func listPrefixEntries(prefix, home string) (paths []string) {
	names := slices.Clone(prefixEntries)
	if home = pathutil.Resolve(home); prefix == home || prefix == filepath.Join(home, ".local") {
		names = []string{"bin", "lib"} // share has the user's application data
	} else if !slices.Contains(systemPrefixes, prefix) {
		for marker, entries := range entriesByMarker {
			if _, err := os.Stat(filepath.Join(prefix, marker)); err == nil {
				names = append(names, entries...)
			}
		}
	}
	for _, name := range names {
		paths = append(paths, filepath.Join(prefix, name))
	}
	return paths
}
