//go:build !unix

package term

// SuppressEcho is a no-op on Windows, whose console echoes input only while it is read.
func (*Keyboard) SuppressEcho(bool) {}
