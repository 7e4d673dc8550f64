package workspacefs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"
	"unicode/utf8"
)

// Kind is the type of a directory entry. Its values are stored in the log.
type Kind string

// The kinds of directory entries.
const (
	KindNone      Kind = "" // there is no entry
	KindFile      Kind = "file"
	KindDirectory Kind = "folder"
	KindLink      Kind = "link"
	KindSpecial   Kind = "special" // a pipe, a socket or a device
	KindUnknown   Kind = "unknown" // equal to nothing that is on disk
)

func toKind(mode fs.FileMode) Kind {
	switch mode.Type() &^ fs.ModeIrregular { // Windows sets ModeIrregular on a file that is synchronised with a cloud
	case 0:
		return KindFile
	case fs.ModeDir:
		return KindDirectory
	case fs.ModeSymlink:
		return KindLink
	}
	return KindSpecial
}

// A fileState describes a path at one time.
type fileState struct {
	Kind    Kind        `json:"kind,omitempty"`
	Mode    fs.FileMode `json:"mode,omitempty"`
	Size    int64       `json:"size,omitempty"`
	Hash    string      `json:"sha256,omitempty"` // empty for a file that was not read
	ModTime int64       `json:"mtime_ns,omitempty"`
	Target  rawName     `json:"target,omitempty"`
	Owner   *owner      `json:"owner,omitempty"` // nil if it is the one that a new file gets

	// The remaining fields describe the saved copy.
	XattrsHash string `json:"xattrs,omitempty"`     // names the copy of the extended attributes
	DeltaSize  int64  `json:"delta_size,omitempty"` // if the copy is stored as a delta
	Omitted    bool   `json:"omitted,omitempty"`    // no copy was saved, because of FS.MaxSaved
}

type owner struct {
	User  int `json:"uid"`
	Group int `json:"gid"`
}

// equal compares files by Hash if both have one, and otherwise by Size and ModTime.
func (s fileState) equal(other fileState) bool {
	switch {
	case s.Kind != other.Kind || s.Target != other.Target:
		return false
	case s.Kind != KindFile:
		return true
	}
	return s.Mode == other.Mode && s.hasSameContent(other)
}

func (s fileState) hasSameContent(other fileState) bool {
	if s.Hash != "" && other.Hash != "" {
		return s.Hash == other.Hash
	}
	return s.Size == other.Size && s.ModTime == other.ModTime
}

// A rawName is a path that survives JSON even if it is not UTF-8, as names from old archives are not.
type rawName string

const hexPrefix = "hex:"

func (n rawName) MarshalText() ([]byte, error) {
	if utf8.ValidString(string(n)) && !strings.HasPrefix(string(n), hexPrefix) {
		return []byte(n), nil
	}
	return hex.AppendEncode([]byte(hexPrefix), []byte(n)), nil
}

func (n *rawName) UnmarshalText(text []byte) (err error) {
	if digits, ok := strings.CutPrefix(string(text), hexPrefix); ok {
		text, err = hex.DecodeString(digits)
	}
	*n = rawName(text)
	return err
}

// Values of statFile's maxHashedSize.
const (
	hashNever  = -1
	hashAlways = math.MaxInt64
	// maxHashedMoveSize keeps the renaming of large files fast.
	maxHashedMoveSize = 4 << 20
)

func toFileState(info fs.FileInfo) fileState {
	s := fileState{Kind: toKind(info.Mode())}
	if s.Kind != KindLink {
		s.Mode, s.Owner = info.Mode()&^fs.ModeType, getOwner(info)
	}
	if s.Kind == KindFile {
		s.Size, s.ModTime = info.Size(), info.ModTime().UnixNano()
	}
	return s
}

// statFile returns the state of rel, with the hash of a readable file of at most maxHashedSize bytes.
func (d *Directory) statFile(ctx context.Context, rel string, maxHashedSize int64) (fileState, error) {
	info, err := d.root.Lstat(rel)
	if isAbsent(err) {
		return fileState{}, nil
	} else if err != nil {
		return fileState{}, WrapError(rel, err)
	}
	s := toFileState(info)
	switch {
	case s.Kind == KindLink:
		target, err := d.root.Readlink(rel)
		s.Target = rawName(target)
		return s, WrapError(rel, err)
	case s.Kind == KindFile && s.Size <= maxHashedSize:
		if err := d.copyFile(ctx, rel, io.Discard, &s); !errors.Is(err, fs.ErrPermission) {
			return s, WrapError(rel, err)
		}
	}
	return s, nil
}

// statOrUnknown is statFile with a hash, and with KindUnknown in place of an error.
func (d *Directory) statOrUnknown(ctx context.Context, rel string) fileState {
	s, err := d.statFile(ctx, rel, hashAlways)
	if err != nil {
		return fileState{Kind: KindUnknown}
	}
	return s
}

// copyFile writes the content of rel to destination, and sets the Size and Hash of s to those of what it wrote.
func (d *Directory) copyFile(ctx context.Context, rel string, destination io.Writer, s *fileState) error {
	file, info, err := d.openUnchecked(rel, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	return d.copyOpenFile(ctx, rel, file, info, destination, s)
}

func (d *Directory) copyOpenFile(ctx context.Context, rel string, file *os.File, info fs.FileInfo, destination io.Writer, s *fileState) error {
	content, closeContent, err := d.readCommittedContent(rel, file, info)
	if err != nil {
		return err
	}
	defer closeContent()
	return copyAndHash(ctx, destination, content, s)
}

// copyAndHash sets the Size and Hash of s to those of what it copies. It sizes its buffer by the old Size.
func copyAndHash(ctx context.Context, destination io.Writer, source io.Reader, s *fileState) error {
	hash := sha256.New()
	buffer := make([]byte, min(max(s.Size, 512), 256<<10))
	n, err := io.CopyBuffer(io.MultiWriter(destination, hash), contextReader{ctx, source}, buffer)
	s.Size, s.Hash = n, hex.EncodeToString(hash.Sum(nil))
	return err
}

// NewContextReader returns a reader of source that fails once ctx is cancelled.
func NewContextReader(ctx context.Context, source io.Reader) io.Reader {
	return contextReader{ctx, source}
}

type contextReader struct {
	ctx    context.Context
	source io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.source.Read(p)
}
