//go:build darwin || (linux && (amd64 || arm64))

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxRequest = 4*maxPath + 64
	maxPending = 64
	// statusNotServed tells the guest to make the call itself.
	statusNotServed = 255
)

// newSocketPair returns the host's end of a new stream, and the guest's.
func newSocketPair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock() // macOS cannot make sockets close-on-exec in one step
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fds[0])
		unix.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	hostEnd, guestEnd := os.NewFile(uintptr(fds[0]), "host"), os.NewFile(uintptr(fds[1]), "guest")
	conn, err := net.FileConn(hostEnd)
	_ = hostEnd.Close()
	if err != nil {
		_ = guestEnd.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), guestEnd, nil
}

// sendStatus writes a status, with file if there is one, and closes file.
func sendStatus(conn *net.UnixConn, status byte, file *os.File) {
	var rights []byte
	if file != nil {
		defer func() { _ = file.Close() }()
		rights = unix.UnixRights(int(file.Fd()))
	}
	_, _, _ = conn.WriteMsgUnix([]byte{status}, rights, nil) // fails only if the guest has closed its end
}

// serveControl responds to each byte from the guest with a socket for one request.
func serveControl(ctx context.Context, control *net.UnixConn, route func(request) action) {
	pending := make(chan struct{}, maxPending)
	for {
		if _, err := control.Read(make([]byte, 1)); err != nil {
			return
		}
		select {
		case pending <- struct{}{}:
		case <-ctx.Done():
			return
		}
		channel, guestEnd, err := newSocketPair()
		sendStatus(control, 0, guestEnd)
		if err != nil {
			<-pending
			continue
		}
		go func() {
			defer func() { <-pending }()
			defer func() { _ = channel.Close() }()
			defer context.AfterFunc(ctx, func() { _ = channel.Close() })()
			status, file := handleRequest(channel, route)
			sendStatus(channel, status, file)
		}()
	}
}

func handleRequest(channel io.Reader, route func(request) action) (byte, *os.File) {
	r, err := readRequest(channel)
	if err != nil {
		return byte(toErrno(err)), nil
	}
	execute := route(r)
	if execute == nil {
		return statusNotServed, nil
	}
	file, err := execute()
	return byte(toErrno(err)), file
}

// readRequest reads five NUL-terminated fields: the operation, the path, an argument, the flags and the mode.
// The argument is the new path of a rename, or the two timestamps of a utime in nanoseconds.
func readRequest(channel io.Reader) (request, error) {
	data, err := io.ReadAll(io.LimitReader(channel, maxRequest+1))
	if err != nil {
		return request{}, err
	}
	if len(data) > maxRequest {
		return request{}, unix.ENAMETOOLONG
	}
	fields := strings.SplitN(string(data), "\x00", 6)
	operations := []operation{opOpen, opMkdir, opRmdir, opUnlink, opRename, opChmod, opUtime, opResource}
	if len(fields) != 6 || fields[5] != "" || !slices.Contains(operations, operation(fields[0])) {
		return request{}, unix.EINVAL
	}
	flags, flagsErr := strconv.ParseUint(fields[3], 10, 31)
	mode, modeErr := strconv.ParseUint(fields[4], 10, 32)
	r := request{operation: operation(fields[0]), path: fields[1], newPath: fields[2], flags: int(flags), mode: uint32(mode)}
	if r.operation == opUtime {
		var accessTime, modificationTime int64
		_, err = fmt.Sscan(fields[2], &accessTime, &modificationTime)
		r.times = [2]time.Time{time.Unix(0, accessTime), time.Unix(0, modificationTime)}
	}
	if errors.Join(flagsErr, modeErr, err) != nil {
		return request{}, unix.EINVAL
	}
	return r, nil
}
