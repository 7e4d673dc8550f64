//go:build amd64 || arm64

package sandbox

import (
	"encoding/binary"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// A verdict is what a seccomp filter returns.
type verdict uint32

const (
	allow       verdict = unix.SECCOMP_RET_ALLOW
	notifyHost  verdict = unix.SECCOMP_RET_USER_NOTIF
	retErrno    verdict = unix.SECCOMP_RET_ERRNO
	fakeSuccess         = retErrno // errno 0: succeed and do nothing
	deny                = retErrno | verdict(unix.EPERM)
	// notImplemented is for calls with no rule. It makes libraries fall back on older ones.
	notImplemented         = retErrno | verdict(unix.ENOSYS)
	killProcess    verdict = unix.SECCOMP_RET_KILL_PROCESS
)

// A rule gives its verdict to a call if all its conditions hold. The first such rule wins.
type rule struct {
	call       uint32
	conditions []condition
	verdict    verdict
}

// A condition holds if the low half of an argument, masked, equals value. The
// kernel ignores the high half of every argument that the policy looks at.
type condition struct {
	arg         uint32
	mask, value uint32
}

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	offsetCall = 0
	offsetArch = 4
	offsetArgs = 16
)

func compileFilter(rules []rule) []bpf.Instruction {
	loadCall := bpf.LoadAbsolute{Off: offsetCall, Size: 4}
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: offsetArch, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: auditArch, SkipTrue: 1},
		bpf.RetConstant{Val: uint32(killProcess)},
		loadCall,
	}
	for _, r := range rules {
		// A failed condition lands just past the return, where the call is loaded again.
		var body []bpf.Instruction
		for i, c := range r.conditions {
			body = append(body,
				bpf.LoadAbsolute{Off: offsetArgs + 8*c.arg, Size: 4},
				bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: c.mask},
				bpf.JumpIf{Cond: bpf.JumpEqual, Val: c.value, SkipFalse: uint8(3*(len(r.conditions)-1-i) + 1)})
		}
		body = append(body, bpf.RetConstant{Val: uint32(r.verdict)})
		if len(r.conditions) > 0 {
			body = append(body, loadCall)
		}
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: r.call, SkipFalse: uint8(len(body))})
		program = append(program, body...)
	}
	return append(program, bpf.RetConstant{Val: uint32(notImplemented)})
}

// encodeFilter lays a program out as an array of struct sock_filter.
func encodeFilter(program []bpf.Instruction) ([]byte, error) {
	raw, err := bpf.Assemble(program)
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.LittleEndian, raw)
}
