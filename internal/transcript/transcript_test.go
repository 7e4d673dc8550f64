package transcript

import (
	"strings"
	"testing"
)

func TestUserLinesTakePrecedence(t *testing.T) {
	instructions := strings.Repeat("规则", 1000) // 6,000 bytes
	lines := []Line{{Text: instructions, FromUser: true}}
	for range 30 {
		lines = append(lines, Line{Text: strings.Repeat("result ", 1000)})
	}
	if text := Abridge(lines, 9000); !strings.Contains(text, instructions) || len(text) > 9500 {
		t.Errorf("Abridge returned %d bytes, or truncated the instructions", len(text))
	}
	for size, expectedCount := range map[int]int{12000: 1, 2000: 4} {
		chunks := Split(lines, size)
		if !strings.Contains(strings.Join(chunks, ""), instructions) || len(chunks) != expectedCount {
			t.Errorf("Split(%d) returned %d chunks, expected %d with the complete instructions", size, len(chunks), expectedCount)
		}
	}
}
