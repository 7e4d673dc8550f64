package pdftext

import (
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/tetratelabs/wazero"
)

const (
	checksumSuffix = ".crc32"
	// maxEntryAge bounds the size of the directory, to which each version of PDFium or wazero adds an entry.
	maxEntryAge = 30 * 24 * time.Hour
)

// A compilationCache keeps PDFium's native code, which takes seconds to compile, in memory and if possible in a directory.
//
// wazero checksums only the code of an entry, and a damaged offset or length would crash the process. So each entry has a
// checksum file here, and wazero never reads an entry that does not match it.
type compilationCache struct {
	wazero.CompilationCache
	directory    string // empty if the cache is only in memory
	checksumOnce sync.Once
}

// The workspace and the sandbox hide "errand" in the user's cache directory, so a model cannot change the native code.
var getCompilationCache = sync.OnceValue(func() *compilationCache {
	userCache, err := os.UserCacheDir()
	if err != nil {
		return newMemoryCache()
	}
	return openCompilationCache(filepath.Join(userCache, "errand", "pdfium"))
})

var getInterpreterCache = sync.OnceValue(newMemoryCache)

func newMemoryCache() *compilationCache {
	return &compilationCache{CompilationCache: wazero.NewCompilationCache()}
}

// openCompilationCache returns a cache in memory if directory is unusable, or if other users can access it.
func openCompilationCache(directory string) *compilationCache {
	cache, err := wazero.NewCompilationCacheWithDir(directory) // creates it with mode 0700
	if err != nil {
		return newMemoryCache()
	}
	info, err := os.Stat(directory)
	if err != nil || runtime.GOOS != "windows" && info.Mode()&0o077 != 0 || removeInvalidEntries(directory) != nil {
		return newMemoryCache()
	}
	return &compilationCache{CompilationCache: cache, directory: directory}
}

// listEntries returns the paths of the entries, which wazero stores in a subdirectory for its version and platform.
func listEntries(directory string) (paths []string, err error) {
	err = filepath.WalkDir(directory+string(filepath.Separator), func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(path, checksumSuffix) {
			paths = append(paths, path)
		}
		return err
	})
	return paths, err
}

// removeInvalidEntries removes the entries that are older than maxEntryAge, or that do not match their checksum file.
func removeInvalidEntries(directory string) error {
	paths, err := listEntries(directory)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if isValidEntry(path) {
			continue
		}
		if err := os.RemoveAll(path); err != nil {
			return err
		}
		_ = os.Remove(path + checksumSuffix) // it may not exist
	}
	return nil
}

func isValidEntry(path string) bool {
	if info, err := os.Stat(path); err != nil || time.Since(info.ModTime()) > maxEntryAge {
		return false
	}
	expected, _ := os.ReadFile(path + checksumSuffix) // a missing file matches no checksum
	actual, err := computeChecksum(path)
	return err == nil && actual == string(expected)
}

func computeChecksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := crc32.NewIEEE()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%08x", hash.Sum32()), err
}

// writeChecksums writes a checksum file for each new entry. It ignores errors, which cost the next process only a compilation.
func (c *compilationCache) writeChecksums() {
	if c.directory == "" {
		return
	}
	c.checksumOnce.Do(func() {
		paths, _ := listEntries(c.directory)
		for _, path := range paths {
			if _, err := os.Stat(path + checksumSuffix); err == nil {
				continue
			}
			if checksum, err := computeChecksum(path); err == nil {
				_ = os.WriteFile(path+checksumSuffix, []byte(checksum), 0o600)
			}
		}
	})
}

// compileWithCache calls compile, which must compile a module with c.
func compileWithCache[T any](c *compilationCache, compile func() (T, error)) (T, error) {
	result, err := compile()
	if err != nil && c.directory != "" {
		// wazero fails if it cannot write the entry, as on a full or read-only disk, but by then it has the module in memory.
		result, err = compile()
	}
	if err == nil {
		c.writeChecksums()
	}
	return result, err
}
