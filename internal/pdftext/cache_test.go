package pdftext

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"
)

// answerModule exports a function f that returns 42. It compiles much faster than PDFium.
const answerModule = "\x00asm\x01\x00\x00\x00\x01\x05\x01\x60\x00\x01\x7f\x03\x02\x01\x00\x07\x05\x01\x01f\x00\x00\x0a\x06\x01\x04\x00\x41\x2a\x0b"

func assertModuleRuns(t *testing.T, cache *compilationCache) {
	t.Helper()
	engine := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfig().WithCompilationCache(cache.CompilationCache))
	defer engine.Close(t.Context())
	compiled, err := compileWithCache(cache, func() (wazero.CompiledModule, error) { return engine.CompileModule(t.Context(), []byte(answerModule)) })
	if err != nil {
		t.Fatal(err)
	}
	module, err := engine.InstantiateModule(t.Context(), compiled, wazero.NewModuleConfig())
	if err != nil {
		t.Fatal(err)
	}
	if results, err := module.ExportedFunction("f").Call(t.Context()); err != nil || results[0] != 42 {
		t.Fatalf("got %v, %v", results, err)
	}
}

// createEntry returns a cache directory, and the path of its only entry.
func createEntry(t *testing.T) (directory, path string) {
	directory = filepath.Join(t.TempDir(), "errand", "pdfium")
	assertModuleRuns(t, openCompilationCache(directory))
	paths, err := listEntries(directory)
	if err != nil || len(paths) != 1 || !isValidEntry(paths[0]) {
		t.Fatalf("got the entries %q, %v; expected one valid entry", paths, err)
	}
	return directory, paths[0]
}

func TestCacheEntryIsReusedUntilItExpires(t *testing.T) {
	directory, path := createEntry(t)
	for age, expected := range map[time.Duration]bool{maxEntryAge - time.Hour: true, maxEntryAge + time.Hour: false} {
		if err := os.Chtimes(path, time.Time{}, time.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
		assertModuleRuns(t, openCompilationCache(directory))
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		if isReused := time.Since(info.ModTime()) > age/2; isReused != expected || runtime.GOOS != "windows" && info.Mode() != 0o600 {
			t.Errorf("age %s: reused %t, mode %s", age, isReused, info.Mode())
		}
	}
}

func TestDamagedCacheEntryIsReplaced(t *testing.T) {
	directory, path := createEntry(t)
	original, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for offset := 0; offset < len(original); offset += 4 {
		for _, damaged := range []string{string(original[:offset]), string(original[:offset]) + string([]byte{^original[offset]}) + string(original[offset+1:])} {
			if err := os.WriteFile(path, []byte(damaged), 0o600); err != nil {
				t.Fatal(err)
			}
			if assertModuleRuns(t, openCompilationCache(directory)); !isValidEntry(path) {
				t.Fatalf("the entry that was damaged at offset %d was not replaced", offset)
			}
		}
	}
}

func TestUnusableCacheDirectory(t *testing.T) {
	directory, path := createEntry(t)
	assertModuleRuns(t, openCompilationCache(filepath.Join(path, "below-a-file")))

	// Without its subdirectory wazero cannot write an entry, even as root.
	cache := openCompilationCache(directory)
	if err := errors.Join(os.RemoveAll(filepath.Dir(path)), os.Chmod(directory, 0o777)); err != nil {
		t.Fatal(err)
	}
	assertModuleRuns(t, cache)

	if cache = openCompilationCache(directory); runtime.GOOS != "windows" && cache.directory != "" {
		t.Error("a directory that other users can write to was used")
	}
}
