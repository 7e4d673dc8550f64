//go:build unix

package toolchain

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/pathutil"
	"github.com/errand/errand/internal/sandboxtest"
)

func TestDiscover(t *testing.T) {
	home := pathutil.Resolve(t.TempDir())
	readable := []string{".local/bin/tool", ".local/lib/a.so", "sdk/bin/gofmt", "sdk/src/a.go", "project/bin/run", "linked/bin/tool", "linked/lib/a.so", "go/pkg/mod/a"}
	unreadable := []string{"notes", ".local/share/data", "project/src/a.go", "workspace/bin/tool"}
	for _, name := range slices.Concat(readable, unreadable) {
		sandboxtest.WriteFiles(t, home, name, "")
	}
	if err := os.Symlink(home+"/linked/bin/tool", home+"/.local/bin/link"); err != nil {
		t.Fatal(err)
	}
	for name, value := range map[string]string{"HOME": "~", "PATH": "~:.:~/.local/bin:~/sdk/bin:~/project/bin:~/workspace/bin", "GOPATH": "", "GOMODCACHE": "", "VIRTUAL_ENV": ""} {
		t.Setenv(name, strings.ReplaceAll(value, "~", home))
	}
	toolchains := Discover("/python/bin/python3", home+"/workspace")
	for _, name := range slices.Concat(readable, unreadable) {
		actual := pathutil.IsWithinAny(home+"/"+name, slices.Concat(toolchains.SystemPaths, toolchains.OtherPaths))
		if expected := slices.Contains(readable, name); actual != expected {
			t.Errorf("%s is granted: %v, expected %v", name, actual, expected)
		}
	}
	if !strings.HasPrefix(toolchains.Env[0], "PATH=/python/bin:"+home+":"+home+"/.local/bin:") || !slices.Contains(toolchains.Env, "GOMODCACHE="+home+"/go/pkg/mod") {
		t.Errorf("Env = %q", toolchains.Env)
	}
}
