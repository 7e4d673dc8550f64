package batch

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"

	"github.com/gofrs/flock"

	"github.com/errand/errand/internal/lenientjson"
)

// A Key identifies a task in a [Journal]. Its text form is 16 hexadecimal digits.
type Key [8]byte

// ComputeKey hashes the JSON of values.
func ComputeKey(values ...any) (Key, error) {
	data, err := json.Marshal(values)
	sum := sha256.Sum256(data)
	return Key(sum[:]), err
}

func (k Key) String() string { return hex.EncodeToString(k[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (k *Key) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(k)) {
		return fmt.Errorf("key %q does not have %d digits", text, hex.EncodedLen(len(k)))
	}
	_, err := hex.Decode(k[:], text)
	return err
}

// LockSuffix is appended to the path of an open [Journal] to name its lock file.
const LockSuffix = ".lock"

// A Journal is an append-only JSON Lines file of records that have a field "key". The last record of a key is the current one.
// Only the offsets are kept in memory. It is safe for concurrent use, and one process at a time can open it.
type Journal[Record any] struct {
	file *os.File
	lock *flock.Flock

	mu      sync.Mutex
	size    int64
	offsets map[Key]int64
}

// OpenJournal creates or opens the journal at path. It skips a line that a crash truncated.
func OpenJournal[Record any](path string) (*Journal[Record], error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	j := &Journal[Record]{file: file, lock: flock.New(path + LockSuffix), offsets: map[Key]int64{}}
	if locked, err := j.lock.TryLock(); err != nil || !locked {
		return nil, errors.Join(fmt.Errorf("%s is in use by another process", path), err, file.Close())
	}
	if err := j.readOffsets(); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func (j *Journal[Record]) readOffsets() error {
	for lines := bufio.NewReader(j.file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) && len(line) > 0 {
			line = append(line, '\n')
			_, err = j.file.WriteString("\n")
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var header struct{ Key *Key }
		if json.Unmarshal(line, &header) == nil && header.Key != nil {
			j.offsets[*header.Key] = j.size
		}
		j.size += int64(len(line))
	}
}

// IsEmpty reports whether the journal has no records.
func (j *Journal[Record]) IsEmpty() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.offsets) == 0
}

// Find returns the current record of key.
func (j *Journal[Record]) Find(key Key) (record Record, found bool, err error) {
	j.mu.Lock()
	offset, found := j.offsets[key]
	j.mu.Unlock()
	if found {
		err = json.NewDecoder(io.NewSectionReader(j.file, offset, math.MaxInt64-offset)).Decode(&record)
	}
	return record, found, err
}

// Append stores record, whose field "key" must be key, durably.
func (j *Journal[Record]) Append(key Key, record Record) error {
	line, err := lenientjson.Marshal(record)
	if err != nil {
		return err
	}
	j.mu.Lock()
	written, err := j.file.Write(append(line, '\n'))
	if err == nil {
		j.offsets[key] = j.size
	}
	j.size += int64(written)
	j.mu.Unlock()
	if err != nil {
		return err
	}
	return j.file.Sync()
}

// Close closes the file, and releases its lock.
func (j *Journal[Record]) Close() error {
	_ = os.Remove(j.lock.Path()) // Windows cannot remove an open file, and a stale one is harmless
	return errors.Join(j.file.Close(), j.lock.Close())
}
