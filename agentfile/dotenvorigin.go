package agentfile

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/errand/errand/model"
)

// listSelfTrusted returns the variables that need no trust because they are evidently the user's own: the model and the providers' keys
// in a .env in dir that was written on this machine, if the environment has no model or key for them to displace.
func listSelfTrusted(dir string, getenv func(string) string) []string {
	names := []string{modelVariable}
	for _, provider := range model.Providers() {
		names = append(names, provider.KeyVars...)
	}
	if slices.ContainsFunc(names, func(name string) bool { return getenv(name) != "" }) || !wasWrittenInPlace(filepath.Join(dir, ".env")) || mayTrackDotenv(dir) {
		return nil
	}
	return names
}

// mayTrackDotenv reports whether dir is in a git repository that may track a .env.
func mayTrackDotenv(dir string) bool {
	info, err := os.Stat(filepath.Join(dir, ".git"))
	if err != nil {
		return dir != filepath.Dir(dir) && mayTrackDotenv(filepath.Dir(dir))
	}
	index, _ := os.ReadFile(filepath.Join(dir, ".git", "index")) // a new repository has none
	// The index of a worktree or a submodule is elsewhere, and version 4 abbreviates paths.
	return !info.IsDir() || bytes.Contains(index, []byte(".env\x00")) || bytes.HasPrefix(index, []byte("DIRC\x00\x00\x00\x04"))
}
