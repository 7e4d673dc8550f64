package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// arm64 has only the *at forms of the calls that take paths.

var legacyLookupCalls []uint32

func (rs *rules) addLegacyRules(_, _, _ verdict) {}

func (rs *rules) addLegacySubprocessRules() {}

func normalizeSyscall(call int32, args [6]uint64) (int32, [6]uint64) { return call, args }
