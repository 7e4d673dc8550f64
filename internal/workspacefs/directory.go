package workspacefs

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/errand/errand"
)

const (
	maxPathBytes = 4096
	maxNameBytes = 1024 // 255 characters, on the file systems that allow most
	maxLinks     = 40
)

// A Directory is a session's open workspace. A parameter called name is a path as a model wrote it. One called rel is a
// result of [Directory.Resolve]: relative, separated by slashes, and with no symbolic link before its last component.
type Directory struct {
	fsys           *FS
	root           *os.Root
	realPath       string   // absolute, with symbolic links resolved
	configuredPath string   // absolute, as the user spelled it
	loggedPath     string   // realPath, or empty for the private directory, which may move with the session
	hiddenPaths    []string // as they were configured
	foldedHidden   []string // hiddenPaths and the targets of their links, folded
	guards         []guard  // loaded on first use
	session        *errand.Session
	journal        *changeJournal
}

func (fsys *FS) openDirectory(session *errand.Session) (*Directory, error) {
	realPath, err := fsys.Path(session)
	if err != nil {
		return nil, err
	}
	d := &Directory{fsys: fsys, realPath: realPath, session: session, journal: loadJournal(session)}
	d.configuredPath, _ = filepath.Abs(fsys.configuredPath(session)) // it succeeded in Path
	if private, _ := filepath.EvalSymlinks(privatePath(session)); realPath != private {
		d.loggedPath = realPath
		if err := d.hidePaths(append([]string{session.Dir()}, fsys.Hidden...)); err != nil {
			return nil, err
		}
		d.foldedHidden = append(d.foldedHidden, d.listSecretLinkTargets()...)
	}
	d.root, err = os.OpenRoot(realPath)
	return d, WrapError("the workspace "+d.configuredPath, err)
}

// Open opens, for reading, the workspace of the session whose tool has the context ctx.
func (fsys *FS) Open(ctx context.Context) (*Directory, error) {
	scope := errand.ScopeFrom(ctx)
	if scope == nil {
		return nil, Errorf(syscall.EINVAL, "the workspace can be used only from a tool that an agent runs")
	}
	return fsys.openDirectory(scope.Session())
}

// OpenWithoutSession opens Dir for reading, before any session exists.
func (fsys *FS) OpenWithoutSession() (*Directory, error) {
	return fsys.openDirectory(errand.NewSession())
}

// Update opens the workspace and calls fn, while nothing else in the session changes files.
// The methods of [Directory] that change files may be called only from fn.
func (fsys *FS) Update(ctx context.Context, fn func(d *Directory) error) error {
	d, err := fsys.Open(ctx)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.update(ctx, fn)
}

func (d *Directory) update(ctx context.Context, fn func(d *Directory) error) error {
	d.journal.mu.Lock()
	defer d.journal.mu.Unlock()
	if err := errors.Join(ctx.Err(), d.journal.readNewEvents(d.session)); err != nil {
		return WrapError("the workspace", err)
	}
	return fn(d)
}

// Close releases the directory's descriptor.
func (d *Directory) Close() { d.root.Close() }

func (d *Directory) absolutePath(rel string) string {
	return filepath.Join(d.realPath, filepath.FromSlash(rel))
}

// Resolve follows name as the kernel would, and fails if any component is secret or outside the workspace.
// The file need not exist. A symbolic link in the last component is followed only with followLast.
func (d *Directory) Resolve(name string, followLast bool) (rel string, err error) {
	switch {
	case len(name) > maxPathBytes:
		return "", Errorf(syscall.ENAMETOOLONG, "the path is over the limit of %d bytes", maxPathBytes)
	case name == "":
		return "", Errorf(syscall.ENOENT, "the path is empty")
	case strings.ContainsRune(name, 0):
		return "", Errorf(syscall.EINVAL, "a path cannot have a NUL character")
	case strings.HasPrefix(name, "~/"):
		return "", newOutsideError(name)
	}
	rel, remaining, err := d.splitPath(".", name)
	for linkCount := 0; err == nil && len(remaining) > 0; {
		component := remaining[0]
		remaining = remaining[1:]
		next := path.Join(rel, component)
		switch {
		case next == "..":
			return "", newOutsideError(name)
		case len(component) > maxNameBytes:
			return "", WrapError(name, syscall.ENAMETOOLONG)
		case d.IsSecret(next):
			return "", newSecretError(name)
		case d.isAlias(next):
			return "", Errorf(syscall.EACCES, "%s uses a short name or a stream; use the file's full name", name)
		case len(remaining) == 0 && !followLast:
			return next, nil
		}
		target, notLink := d.readLink(next)
		if notLink != nil {
			rel = next
			continue
		}
		if linkCount++; linkCount > maxLinks {
			return "", WrapError(name, syscall.ELOOP)
		}
		var components []string
		rel, components, err = d.splitPath(rel, target)
		remaining = append(components, remaining...)
	}
	if err != nil {
		return "", newOutsideError(name)
	}
	return rel, nil
}

// splitPath returns the components of name, and the directory that they are relative to: base, unless name is absolute.
func (d *Directory) splitPath(base, name string) (start string, components []string, err error) {
	if filepath.IsAbs(name) {
		relative, err := filepath.Rel(d.realPath, name)
		if err != nil || !filepath.IsLocal(relative) {
			if relative, err = filepath.Rel(d.configuredPath, name); err != nil {
				return "", nil, err
			}
		}
		base, name = ".", relative
	} else if filepath.VolumeName(name) != "" || name != "" && os.IsPathSeparator(name[0]) {
		return "", nil, ErrOutside
	}
	return base, slices.DeleteFunc(strings.Split(filepath.ToSlash(name), "/"), func(s string) bool { return s == "" || s == "." }), nil
}

// isAlias reports whether rel ends in a Windows short name or stream, as GIT~1 is for .git.
func (d *Directory) isAlias(rel string) bool {
	base := path.Base(rel)
	if runtime.GOOS == "windows" && strings.Contains(base, ":") {
		return true
	}
	_, suffix, _ := strings.Cut(base, "~")
	if len(base) > len("SHORTN~1.EXT") || suffix == "" || suffix[0] < '1' || suffix[0] > '9' {
		return false
	}
	_, err := d.root.Lstat(rel)
	return err == nil && !d.hasExactEntry(rel)
}

// hasExactEntry reports whether the parent directory lists rel with exactly that spelling.
func (d *Directory) hasExactEntry(rel string) bool {
	entries, _ := d.ReadDir(path.Dir(rel), -1)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == path.Base(rel) })
}

// Lstat is like [os.Lstat].
func (d *Directory) Lstat(rel string) (fs.FileInfo, error) {
	info, err := d.root.Lstat(rel)
	return info, WrapError(rel, err)
}

// StatKind returns the kind of rel, without following a symbolic link.
func (d *Directory) StatKind(rel string) (Kind, error) {
	info, err := d.root.Lstat(rel)
	if isAbsent(err) {
		return KindNone, nil
	} else if err != nil {
		return KindNone, WrapError(rel, err)
	}
	return toKind(info.Mode()), nil
}

// IsVisible reports whether a listing shows entry: it is a directory, a file or a link to a file, and is not secret.
func (d *Directory) IsVisible(rel string, entry fs.DirEntry) bool {
	kind := toKind(entry.Type())
	if kind == KindLink {
		target, err := d.Resolve(rel, true)
		kind, _ = d.StatKind(target)
		return err == nil && kind == KindFile
	}
	return kind != KindSpecial && !d.IsSecret(rel)
}

// ReadDir returns the entries of rel, secrets included, sorted by name. If limit is positive, it reads at most that many.
func (d *Directory) ReadDir(rel string, limit int) ([]fs.DirEntry, error) {
	dir, err := d.root.OpenFile(rel, os.O_RDONLY|flagNonBlock|flagDirectory, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(limit)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	return entries, err
}

func (d *Directory) hasEntries(rel string) bool {
	entries, _ := d.ReadDir(rel, 1)
	return len(entries) > 0
}

// Walk calls visit for everything under rel, secrets included, without following links. Visit may return [fs.SkipDir].
// A directory that cannot be read is visited a second time, with the error.
func (d *Directory) Walk(rel string, visit fs.WalkDirFunc) error {
	entries, err := d.ReadDir(rel, -1)
	if err != nil {
		return visit(rel, nil, err)
	}
	for _, entry := range entries {
		child := path.Join(rel, entry.Name())
		err := visit(child, entry, nil)
		if err == nil && entry.IsDir() {
			err = d.Walk(child, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

// OpenName resolves name and opens it for reading, outside [FS.Update].
// It holds the journal's lock, so that the session cannot rename a link into the path meanwhile.
func (d *Directory) OpenName(name string) (*os.File, fs.FileInfo, error) {
	d.journal.mu.Lock()
	defer d.journal.mu.Unlock()
	return d.OpenNameLocked(name)
}

// OpenNameLocked is [Directory.OpenName] for use within [FS.Update], which holds the journal's lock.
func (d *Directory) OpenNameLocked(name string) (*os.File, fs.FileInfo, error) {
	rel, err := d.Resolve(name, true)
	if err != nil {
		return nil, nil, err
	}
	return d.OpenFile(rel, os.O_RDONLY)
}

// OpenFile opens an existing file or directory, unless its content or its inode is that of a secret.
func (d *Directory) OpenFile(rel string, flag int) (*os.File, fs.FileInfo, error) {
	if flag&os.O_WRONLY != 0 {
		if err := d.checkContent(rel); err != nil {
			return nil, nil, err
		}
		return d.openUnchecked(rel, flag)
	}
	file, info, err := d.openUnchecked(rel, flag)
	if err == nil && d.hasSecretContent(file, info) {
		file.Close()
		return nil, nil, newSecretError(rel)
	}
	return file, info, err
}

// openUnchecked opens an existing file or directory, and never a link, a pipe or a device.
func (d *Directory) openUnchecked(rel string, flag int) (*os.File, fs.FileInfo, error) {
	expected, err := d.Lstat(rel)
	if err != nil {
		return nil, nil, err
	}
	switch toKind(expected.Mode()) {
	case KindLink:
		return nil, nil, Errorf(syscall.ELOOP, "%s is a link", rel)
	case KindSpecial:
		return nil, nil, newSpecialFileError(rel)
	}
	file, err := d.root.OpenFile(rel, flag|flagNonBlock, 0)
	if err != nil {
		return nil, nil, WrapError(rel, err)
	}
	info, err := file.Stat()
	if err == nil && (!os.SameFile(expected, info) || toKind(info.Mode()) != toKind(expected.Mode())) {
		err = Errorf(syscall.EBUSY, "%s was replaced while it was being opened; try again", rel)
	}
	if err == nil {
		err = setBlocking(file)
	}
	if err != nil {
		file.Close()
		return nil, nil, WrapError(rel, err)
	}
	return file, info, nil
}

// IsWithin reports whether the slash-separated path name is dir or a descendant of dir.
func IsWithin(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && (rest == "" || rest[0] == '/' || strings.HasSuffix(dir, "/"))
}
