package inuse

import (
	"encoding/binary"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// A CloseCounter counts how often any process closes the last descriptor of an open of one file for writing.
// The count can be too low, if the kernel's queue overflows, and is never too high. A nil counter counts nothing.
type CloseCounter struct {
	file, parent *watch
	initialCount int
}

type watch struct {
	descriptor int
	path       string // set for a directory
	refCount   int
	closeCount int
}

// One inotify instance serves the process, since a user may have few of them. Events are read on demand.
var instance struct {
	sync.Mutex
	fd           int
	byDescriptor map[int]*watch
	directories  map[string]*watch
	buffer       []byte
}

// NewCloseCounter starts to count for the file at path. It returns nil if the kernel has no watch to give.
func NewCloseCounter(path string) *CloseCounter {
	instance.Lock()
	defer instance.Unlock()
	if instance.byDescriptor == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return nil
		}
		instance.fd, instance.buffer = fd, make([]byte, 16<<10)
		instance.byDescriptor, instance.directories = map[int]*watch{}, map[string]*watch{}
	}
	readEvents()
	file := addWatch(path)
	if file == nil {
		return nil
	}
	// The kernel merges equal adjacent events. Watching the parent too puts a different event between any two.
	parentPath := filepath.Dir(path)
	parent := instance.directories[parentPath]
	if parent != nil {
		parent.refCount++
	} else if parent = addWatch(parentPath); parent != nil && parent.path == "" {
		parent.path, instance.directories[parentPath] = parentPath, parent
	}
	return &CloseCounter{file, parent, file.closeCount}
}

// Count returns the number of closes so far.
func (c *CloseCounter) Count() int {
	if c == nil {
		return 0
	}
	instance.Lock()
	defer instance.Unlock()
	readEvents()
	return c.file.closeCount - c.initialCount
}

// Close stops counting. It may be called more than once.
func (c *CloseCounter) Close() {
	if c == nil {
		return
	}
	instance.Lock()
	defer instance.Unlock()
	removeWatch(c.file)
	removeWatch(c.parent)
	c.file, c.parent = &watch{closeCount: c.file.closeCount}, nil
}

func addWatch(path string) *watch {
	descriptor, err := unix.InotifyAddWatch(instance.fd, path, unix.IN_CLOSE_WRITE|unix.IN_DONT_FOLLOW)
	if err != nil {
		return nil
	}
	if instance.byDescriptor[descriptor] == nil {
		instance.byDescriptor[descriptor] = &watch{descriptor: descriptor}
	}
	instance.byDescriptor[descriptor].refCount++
	return instance.byDescriptor[descriptor]
}

func removeWatch(w *watch) {
	if w == nil {
		return
	}
	if w.refCount--; w.refCount == 0 {
		_, _ = unix.InotifyRmWatch(instance.fd, uint32(w.descriptor)) // the kernel has removed that of a deleted file
		delete(instance.byDescriptor, w.descriptor)
		delete(instance.directories, w.path)
	}
}

// readEvents drains the queue. An event is a descriptor, a mask, a cookie and the length of the name that follows.
func readEvents() {
	for {
		n, _ := unix.Read(instance.fd, instance.buffer)
		for events := instance.buffer[:max(n, 0)]; len(events) >= unix.SizeofInotifyEvent; {
			descriptor, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
			if w := instance.byDescriptor[int(descriptor)]; w != nil && mask&unix.IN_CLOSE_WRITE != 0 {
				w.closeCount++
			}
			events = events[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(events[12:]):]
		}
		if n < len(instance.buffer)-unix.SizeofInotifyEvent-unix.NAME_MAX-1 { // the next event would have fitted
			return
		}
	}
}
