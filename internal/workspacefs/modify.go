package workspacefs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// checkParent returns the error that creating rel would give if its parent is not a directory.
func (d *Directory) checkParent(rel string) error {
	parent := path.Dir(rel)
	if parent == "." {
		return nil
	}
	info, err := d.root.Lstat(parent)
	if err == nil && !info.IsDir() {
		return newNotDirectoryError(parent)
	}
	return WrapError("the directory "+parent, err)
}

// checkCreatable returns an error unless rel is absent and its parent is a directory.
func (d *Directory) checkCreatable(rel string) error {
	if kind, err := d.StatKind(rel); err != nil {
		return err
	} else if kind != KindNone {
		return newExistsError(rel)
	}
	return d.checkParent(rel)
}

func (d *Directory) mkdir(ctx context.Context, rel string, perm fs.FileMode) error {
	if err := d.checkCreatable(rel); err != nil {
		return err
	}
	// Undo needs the owner's permissions on the directory.
	apply := func() error { return d.root.Mkdir(rel, perm.Perm()|0o700) }
	return d.commitChanges(ctx, apply, change{Path: rawName(rel), After: &fileState{Kind: KindDirectory}})
}

// MkdirAll is like [os.MkdirAll].
func (d *Directory) MkdirAll(ctx context.Context, rel string) error {
	switch kind, err := d.StatKind(rel); {
	case err != nil || kind == KindDirectory:
		return err
	case kind != KindNone:
		return newNotDirectoryError(rel)
	}
	if err := d.MkdirAll(ctx, path.Dir(rel)); err != nil {
		return err
	}
	if err := d.mkdir(ctx, rel, 0o777); !errors.Is(err, fs.ErrExist) { // another session may have just created it
		return err
	}
	return nil
}

// WriteFile sets the content of rel atomically, creates missing directories, and reports whether it replaced a file.
// It fails with [ErrStale] if someone else has changed the file since the agent read or wrote it.
func (d *Directory) WriteFile(ctx context.Context, rel string, content []byte) (replaced bool, err error) {
	if kind, err := d.StatKind(rel); err != nil {
		return false, err
	} else if kind == KindNone {
		if err := d.MkdirAll(ctx, path.Dir(rel)); err != nil {
			return false, err
		}
	}
	err = d.replaceContent(ctx, rel, func(before fileState) ([]byte, error) {
		replaced = before.Kind != KindNone
		return content, d.checkNotStale(rel, before)
	})
	return replaced, err
}

// EditFile atomically replaces the content of the existing file rel with the result of edit, which may be called again
// if another program changes the file meanwhile.
func (d *Directory) EditFile(ctx context.Context, rel string, edit func(file *os.File, info fs.FileInfo) ([]byte, error)) error {
	return d.replaceContent(ctx, rel, func(fileState) ([]byte, error) {
		file, info, err := d.OpenFile(rel, os.O_RDONLY)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return edit(file, info)
	})
}

const maxWriteAttempts = 5

// replaceContent holds the directory's lock from before it calls getContent until the file is replaced.
// Against a program that does not take the lock, it checks last that the file is unchanged, and otherwise starts again.
func (d *Directory) replaceContent(ctx context.Context, rel string, getContent func(before fileState) ([]byte, error)) error {
	unlock, err := d.LockParent(ctx, rel)
	if err != nil {
		return err
	}
	defer unlock()
	for attempt := 1; ; attempt++ {
		if err := d.tryReplaceContent(ctx, rel, getContent); !errors.Is(err, errConcurrentWrite) || attempt == maxWriteAttempts {
			return err
		}
	}
}

var errConcurrentWrite = errors.New("another program is changing it; try again")

func (d *Directory) tryReplaceContent(ctx context.Context, rel string, getContent func(before fileState) ([]byte, error)) error {
	initial, err := d.statFile(ctx, rel, hashNever)
	if err == nil && initial.Kind == KindDirectory {
		err = NewIsDirectoryError(rel)
	} else if err == nil && initial.Kind != KindNone {
		err = d.checkWritable(rel)
	}
	if err != nil {
		return err
	}
	before, err := d.statFile(ctx, rel, hashAlways)
	if err != nil {
		return err
	}
	content, err := getContent(before)
	if err == nil && before.Kind == KindFile {
		err = checkRedaction(ctx, rel, d.newFileSource(rel), func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil })
	}
	if err == nil {
		err = d.saveCopyOf(ctx, rel, &before, unlimited)
	}
	if err != nil {
		return err
	}
	temp, after, err := d.writeTemp(ctx, rel, bytes.NewReader(content), before)
	if err != nil {
		return err
	}
	err = d.commitChanges(ctx, func() error {
		if current, err := d.statFile(ctx, rel, hashNever); err != nil || !current.equal(initial) {
			return errConcurrentWrite
		}
		return d.rename(temp, rel, before.Kind != KindNone)
	}, change{Path: rawName(rel), Before: before, After: &after})
	if err != nil {
		_ = d.root.Remove(temp)
	}
	return err
}

// checkWritable enforces the permissions of rel, which renaming another file onto it would bypass.
func (d *Directory) checkWritable(rel string) error {
	file, info, err := d.OpenFile(rel, os.O_WRONLY)
	if err != nil {
		return err
	}
	if open := d.lookUpNode(rel).value.open; open != nil && os.SameFile(open.info, info) {
		open.ownOpenCount++
	}
	file.Close()
	if info.Mode()&0o222 == 0 {
		return Errorf(syscall.EACCES, "%s is read-only", rel)
	}
	return nil
}

// checkChangeable fails for a file with secret content, and for a special file.
func (d *Directory) checkChangeable(rel string, info fs.FileInfo) error {
	switch toKind(info.Mode()) {
	case KindFile:
		return d.checkContent(rel)
	case KindSpecial:
		return newSpecialFileError(rel)
	}
	return nil
}

// prepareRemoval saves a copy of a file, a link or an empty directory, and returns the change that deletes it.
func (d *Directory) prepareRemoval(ctx context.Context, rel string, isDirectory bool) (c change, err error) {
	info, err := d.Lstat(rel)
	switch {
	case err != nil:
		return c, err
	case rel == ".":
		return c, Errorf(syscall.EBUSY, "the workspace itself cannot be deleted")
	case isDirectory && !info.IsDir():
		return c, newNotDirectoryError(rel)
	case !isDirectory && info.IsDir():
		return c, NewIsDirectoryError(rel)
	case isDirectory:
		if d.hasEntries(rel) {
			return c, Errorf(syscall.ENOTEMPTY, "the directory %s is not empty", rel)
		}
	default:
		if err := d.checkChangeable(rel, info); err != nil {
			return c, err
		}
	}
	before, err := d.saveCopy(ctx, rel, unlimited)
	return change{Path: rawName(rel), Before: before, After: &fileState{}}, err
}

// Remove deletes an empty directory if isDirectory is set, and otherwise a file or a link.
func (d *Directory) Remove(ctx context.Context, rel string, isDirectory bool) error {
	c, err := d.prepareRemoval(ctx, rel, isDirectory)
	if err != nil {
		return err
	}
	return d.commitChanges(ctx, func() error { return d.root.Remove(rel) }, c)
}

// MoveOptions say whether a move replaces an existing target, and whether it creates missing directories.
type MoveOptions struct{ Replace, CreateParents bool }

// Move resolves the names from and to, and renames the first to the second.
func (d *Directory) Move(ctx context.Context, from, to string, options MoveOptions) (err error) {
	if from, err = d.Resolve(from, false); err != nil {
		return err
	}
	if to, err = d.Resolve(to, false); err != nil {
		return err
	}
	source, err := d.root.Lstat(from)
	switch {
	case err != nil:
	case from == "." || to == ".":
		err = Errorf(syscall.EBUSY, "the workspace itself cannot be renamed or replaced")
	case from == to && options.Replace:
		return nil
	case from != to && IsWithin(to, from):
		err = Errorf(syscall.EINVAL, "%s cannot be moved into itself", from)
	case source.IsDir():
		err = d.checkDirectoryMove(from, to)
	default:
		err = d.checkChangeable(from, source)
	}
	if err != nil {
		return WrapError(from, err)
	}
	var changes []change
	target, err := d.root.Lstat(to)
	isCaseChange := d.isCaseChange(from, to)
	switch {
	case isAbsent(err) && options.CreateParents:
		err = d.MkdirAll(ctx, path.Dir(to))
	case isAbsent(err):
		err = d.checkParent(to)
	case err != nil || isCaseChange:
	case !options.Replace:
		err = newExistsError(to)
	case os.SameFile(source, target):
		return nil // as rename(2) does with two hard links
	default:
		changes = make([]change, 1)
		if err = checkRedaction(ctx, to, d.newFileSource(to), d.newFileSource(from)); err == nil {
			changes[0], err = d.prepareRemoval(ctx, to, source.IsDir())
		}
	}
	if err != nil {
		return WrapError(to, err)
	}
	move := change{Path: rawName(from), To: rawName(to)}
	if len(d.lookUpNode(from).value.unsettled) == 0 {
		moved, err := d.statFile(ctx, from, maxHashedMoveSize)
		if err != nil {
			return err
		}
		move.After = &moved
	}
	return d.commitChanges(ctx, func() error { return d.rename(from, to, isCaseChange || len(changes) > 0) }, append(changes, move)...)
}

// isCaseChange reports whether to is from in another letter case, on a case-insensitive file system.
func (d *Directory) isCaseChange(from, to string) bool {
	if from == to || !strings.EqualFold(from, to) {
		return false
	}
	source, sourceErr := d.root.Lstat(from)
	target, targetErr := d.root.Lstat(to)
	return errors.Join(sourceErr, targetErr) == nil && os.SameFile(source, target) && !d.hasExactEntry(to)
}
