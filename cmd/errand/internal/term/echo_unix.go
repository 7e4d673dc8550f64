//go:build unix

package term

import "github.com/charmbracelet/x/termios"

// SuppressEcho turns echo and line buffering off or on, so that typeahead does not corrupt the progress display.
func (k *Keyboard) SuppressEcho(quiet bool) {
	fd := int(k.in.Fd())
	if old, err := termios.GetTermios(fd); err == nil {
		echo := map[termios.L]bool{termios.ECHO: !quiet, termios.ICANON: !quiet}
		_ = termios.SetTermios(fd, uint32(old.Ispeed), uint32(old.Ospeed), nil, nil, nil, nil, echo) //nolint:unconvert // wider on macOS
	}
}
