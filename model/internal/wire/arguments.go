package wire

import "bytes"

// Arguments assembles the streamed arguments of a tool call. Most servers send increments, and some send everything
// so far in each chunk or in the last one. A fragment can look like both, so both readings are kept until the end.
type Arguments struct {
	incremental []byte
	cumulative  []byte
}

// Add adds a fragment.
func (a *Arguments) Add(fragment []byte) {
	if string(a.incremental) == "{}" && len(bytes.TrimSpace(fragment)) > 0 { // it was a placeholder
		*a = Arguments{}
	}
	a.incremental = append(a.incremental, fragment...)
	if bytes.HasPrefix(fragment, a.cumulative) {
		a.cumulative = a.cumulative[:0]
	}
	a.cumulative = append(a.cumulative, fragment...)
}

// Bytes returns the concatenated fragments, unless only the cumulative reading is valid JSON.
func (a *Arguments) Bytes() []byte {
	if len(a.cumulative) != len(a.incremental) && Raw(a.cumulative).IsValid() && !Raw(a.incremental).IsValid() {
		return a.cumulative
	}
	return a.incremental
}
