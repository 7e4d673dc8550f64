package python

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand/internal/inuse"
	"github.com/errand/errand/internal/workspacefs"
)

// An overlay holds the files that a replay writes in place of the workspace's.
type overlay struct {
	parent    string // the session's directory, so that what a crash leaves is deleted with the session
	directory string
	fileCount int
	files     map[string]*overlayFile // by name in the workspace
}

type overlayFile struct {
	path          string
	isReadable    bool         // a logged open allowed reading
	isStaged      bool         // a logged open needed approval, so the guest must never get the workspace's file
	mayBeDatabase bool         // it was opened as SQLite opens one
	descriptors   []descriptor // the guest's, once assignDescriptors has run
	// missingFrom is the offset from which the workspace's file lacks this one's bytes, or -1.
	missingFrom int64
}

// open performs an open for writing. A file that is new to the overlay starts with the content from openOriginal.
func (o *overlay) open(op workspacefs.Operation, openOriginal func(name string) (*os.File, error)) (*os.File, error) {
	if o.directory == "" {
		err := os.MkdirAll(o.parent, 0o700)
		if err == nil {
			o.directory, err = os.MkdirTemp(o.parent, "replay-")
		}
		if err != nil {
			return nil, err
		}
		o.files = map[string]*overlayFile{}
	}
	file := o.files[op.Path]
	if file == nil {
		o.fileCount++
		file = &overlayFile{path: filepath.Join(o.directory, strconv.Itoa(o.fileCount)), missingFrom: -1}
		if op.Action != workspacefs.ActionWrite {
			if err := copyOriginal(file.path, op.Path, openOriginal); err != nil {
				return nil, err
			}
		}
		o.files[op.Path] = file
	}
	file.isReadable = file.isReadable || op.Flag&os.O_WRONLY == 0
	file.mayBeDatabase = file.mayBeDatabase || op.MayOpenDatabase()
	return os.OpenFile(file.path, op.Flag&^os.O_EXCL|os.O_CREATE, 0o600)
}

func copyOriginal(path, name string, openOriginal func(name string) (*os.File, error)) error {
	original, err := openOriginal(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer original.Close()
	target, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, original)
	return errors.Join(err, target.Close())
}

// apply follows a rename or a removal.
func (o *overlay) apply(c change) {
	switch c.Action {
	case workspacefs.ActionRemove:
		delete(o.files, c.Path)
	case workspacefs.ActionRename, workspacefs.ActionReplace:
		moved := o.forget(c.Path)
		o.forget(c.NewPath)
		for name, file := range moved {
			o.files[c.NewPath+name[len(c.Path):]] = file
		}
	}
}

// forget removes the files at or under the names, and returns them.
func (o *overlay) forget(names ...string) map[string]*overlayFile {
	removed := map[string]*overlayFile{}
	maps.DeleteFunc(o.files, func(name string, file *overlayFile) bool {
		if slices.ContainsFunc(names, func(prefix string) bool { return name == prefix || strings.HasPrefix(name, prefix+"/") }) {
			removed[name] = file
		}
		return removed[name] != nil
	})
	return removed
}

// assignDescriptors notes which files the guest has open. It ignores a claim of more access than was logged.
func (o *overlay) assignDescriptors(descriptors []descriptor) {
	for _, file := range o.files {
		info, err := os.Stat(file.path)
		for _, d := range descriptors {
			if d.Flags &= os.O_WRONLY | os.O_RDWR | os.O_APPEND; err == nil && d.refersTo(info) && (file.isReadable || d.Flags&os.O_WRONLY != 0) {
				file.descriptors = append(file.descriptors, d)
			}
		}
	}
}

// compare returns errDiverged if continuing could overwrite or contradict what is in the workspace. After a pause only the files that
// are still open matter. After a crash all do, and the workspace may lack their last bytes. What someone has appended is kept.
func (o *overlay) compare(ctx context.Context, access *workspacefs.Access, afterCrash bool) error {
	for name, file := range o.files {
		overwrites := slices.ContainsFunc(file.descriptors, func(d descriptor) bool { return d.Flags&(os.O_WRONLY|os.O_RDWR) != 0 && d.Flags&os.O_APPEND == 0 })
		// SQLite remembers a database's inode and its locks, so a connection cannot move to another file.
		if len(file.descriptors) > 0 && (file.isStaged || file.mayBeDatabase && file.satisfies(workspacefs.IsDatabaseOrEmpty)) {
			return errDiverged
		} else if !afterCrash && !overwrites {
			continue
		}
		common, realIsLonger, overlayIsLonger, err := file.compareWith(access.Open(ctx, name, os.O_RDONLY, 0))
		if err != nil || realIsLonger && (overlayIsLonger || overwrites) || overlayIsLonger && (!afterCrash || file.isStaged) {
			return errDiverged
		}
		if overlayIsLonger {
			file.missingFrom = common
		}
	}
	return nil
}

// satisfies opens the file for reading, and returns the result of predicate, or false if it cannot.
func (f *overlayFile) satisfies(predicate func(*os.File) bool) bool {
	file, err := os.Open(f.path)
	if err != nil {
		return false
	}
	defer file.Close()
	return predicate(file)
}

// hasWriter reports whether a file is still open for writing. Once the descriptors are replaced, it is if the guest has mapped it.
func (o *overlay) hasWriter() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(o.files)), func(file *overlayFile) bool { return file.satisfies(inuse.HasWriter) })
}

// compareWith returns the length of the common prefix, and which of the two files continue after it. It closes real.
func (f *overlayFile) compareWith(real *os.File, openErr error) (common int64, realIsLonger, overlayIsLonger bool, err error) {
	if openErr != nil {
		return 0, false, false, openErr
	}
	defer real.Close()
	own, err := os.Open(f.path)
	if err != nil {
		return 0, false, false, err
	}
	defer own.Close()
	for left, right := bufio.NewReader(real), bufio.NewReader(own); ; common++ {
		a, errA := left.ReadByte()
		b, errB := right.ReadByte()
		if errA != nil && errA != io.EOF || errB != nil && errB != io.EOF {
			return 0, false, false, errors.Join(errA, errB)
		}
		if errA != nil || errB != nil || a != b {
			return common, errA == nil, errB == nil, nil
		}
	}
}

func (f *overlayFile) writeMissingBytes(ctx context.Context, access *workspacefs.Access, name string) error {
	if f.missingFrom < 0 {
		return nil
	}
	own, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer own.Close()
	real, err := access.Open(ctx, name, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(real, io.NewSectionReader(own, f.missingFrom, 1<<62))
	return errors.Join(err, real.Close())
}

func (o *overlay) remove() {
	if o.directory != "" {
		_ = os.RemoveAll(o.directory) // what stays is deleted with the session
	}
}
