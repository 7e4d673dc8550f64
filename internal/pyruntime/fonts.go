package pyruntime

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/errand/errand/sandbox"
)

const maxFontListBytes = 16 << 20

const listFontsSource = `
import glob, os, matplotlib.font_manager
(path,) = glob.glob(glob.escape(matplotlib.get_cachedir()) + "/fontlist-*.json")
with open(path, "rb") as source, open(3, "wb") as host:
    host.write(os.fsencode(os.path.basename(path)) + b"\n" + source.read() + b"\0")
`

func fontPaths() []string {
	if runtime.GOOS == "darwin" {
		return []string{"/System/Library/Fonts", "/Library/Fonts"}
	}
	return []string{"/usr/share/fonts", "/usr/local/share/fonts"}
}

// openFontList returns a file with the name of matplotlib's font cache, a newline and the cache's content.
// Each guest has a new home directory and would scan every font. No guest may pass data to the next,
// so the shared list is built by a guest that runs no other code.
func (python *Interpreter) openFontList(ctx context.Context, unconfined bool) (*os.File, error) {
	key := "fonts-" + hashStrings(python.Executable)
	list, ok := loadCached[string](key)
	if !ok {
		if CacheDir() == "" {
			return nil, fs.ErrNotExist
		}
		ctx, cancel := withChildTimeout(ctx)
		defer cancel()
		p, err := python.Start(ctx, Program{Source: listFontsSource}, sandbox.Config{Unconfined: unconfined})
		if err != nil {
			return nil, err
		}
		defer func() { _ = p.Close() }()
		defer context.AfterFunc(ctx, func() { _ = p.Close() })()
		data, _ := io.ReadAll(io.LimitReader(p.Conn, maxFontListBytes))
		if list, ok = strings.CutSuffix(string(data), "\x00"); !ok {
			return nil, fs.ErrNotExist
		}
		storeCached(key, list, slices.Concat(python.ReadPaths, listFontDirectories()))
	}
	file, err := os.CreateTemp("", "errand-fonts-")
	if err != nil {
		return nil, err
	}
	_, err = file.WriteAt([]byte(list), 0)
	if err = errors.Join(err, os.Remove(file.Name())); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// listFontDirectories returns the directories whose modification times change when a font is added or removed.
func listFontDirectories() []string {
	directories := fontPaths()
	for _, root := range fontPaths() {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				directories = append(directories, path)
			}
			return nil
		})
	}
	return directories
}
