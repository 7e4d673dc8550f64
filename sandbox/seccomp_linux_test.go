//go:build amd64 || arm64

package sandbox

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
)

func evaluateRules(rules []rule, call uint32, args [6]uint32) verdict {
	for _, r := range rules {
		if r.call == call && !slices.ContainsFunc(r.conditions, func(c condition) bool { return args[c.arg]&c.mask != c.value }) {
			return r.verdict
		}
	}
	return notImplemented
}

func TestFilterMatchesPolicy(t *testing.T) {
	for _, notify := range []bool{false, true} {
		rules := buildPolicy(4242, notify)
		vm, err := bpf.NewVM(compileFilter(rules))
		assertNoError(t, err)
		random := rand.New(rand.NewPCG(1, 2))
		check := func(arch, call uint32, args [6]uint32, expected verdict) {
			// The VM loads words as big-endian.
			data := make([]byte, 64)
			binary.BigEndian.PutUint32(data, call)
			binary.BigEndian.PutUint32(data[4:], arch)
			for i, arg := range args {
				binary.BigEndian.PutUint32(data[16+8*i:], arg)
				binary.BigEndian.PutUint32(data[20+8*i:], random.Uint32())
			}
			if actual, err := vm.Run(data); err != nil || verdict(actual) != expected {
				t.Fatalf("call %d%v gets %#x (%v), expected %#x", call, args, actual, err, expected)
			}
		}
		for call := range uint32(600) {
			const i386, x32 = 0x40000003, 0x40000000
			check(i386, call, [6]uint32{}, killProcess)
			check(auditArch, call|x32, [6]uint32{}, notImplemented)
			check(auditArch, call, [6]uint32{}, evaluateRules(rules, call, [6]uint32{}))
		}
		for _, r := range rules {
			for _, c := range r.conditions {
				// Meet every condition, then spoil one: by each bit, and by each number of a call.
				var met [6]uint32
				for _, c := range r.conditions {
					met[c.arg] = c.value
				}
				values := []uint32{c.value}
				for bit := range 32 {
					values = append(values, c.value^1<<bit)
				}
				for _, other := range rules {
					values = append(values, other.call)
				}
				for _, value := range values {
					args := met
					args[c.arg] = value
					check(auditArch, r.call, args, evaluateRules(rules, r.call, args))
				}
			}
		}
	}
}
