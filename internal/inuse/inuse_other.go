//go:build !linux

package inuse

import "os"

// ForWriting reports whether file may be open for writing, which this system cannot rule out.
func ForWriting(*os.File) bool { return true }

// HasWriter reports whether file is certainly open for writing, which this system cannot tell.
func HasWriter(*os.File) bool { return false }

// A CloseCounter is always nil on this system.
type CloseCounter struct{}

// NewCloseCounter returns nil.
func NewCloseCounter(string) *CloseCounter { return nil }

// Count returns 0.
func (*CloseCounter) Count() int { return 0 }

// Close does nothing.
func (*CloseCounter) Close() {}
