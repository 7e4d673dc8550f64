package smallmodel

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// ParameterThreshold is the size from which a model is not small. Names round down, so a model called 4B may have 3.8 billion.
const ParameterThreshold = 3_500_000_000

// sizePattern matches the 1.7b of qwen3:1.7b, the 135M of SmolLM2-135M and the 8x7b of mixtral-8x7b.
// It does not match the active parameters of 30B-A3B.
var sizePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[-_:/ ])(?:(\d+)x|e)?(\d+(?:[._]\d)?\d*)([bm])\b`)
})

// ParameterCount returns metadataCount if it is known, or else the size in the model's name, or else zero.
func ParameterCount(name string, metadataCount int64) int64 {
	if metadataCount > 0 {
		return metadataCount
	}
	var largest float64
	for _, match := range sizePattern().FindAllStringSubmatch(strings.ToLower(name), -1) {
		experts, _ := strconv.ParseFloat(match[1], 64)
		count, _ := strconv.ParseFloat(strings.ReplaceAll(match[2], "_", "."), 64)
		if match[3] == "b" {
			largest = max(largest, max(experts, 1)*count*1e9)
		} else if count > 10 { // 1m is a context window
			largest = max(largest, count*1e6)
		}
	}
	return int64(largest)
}
