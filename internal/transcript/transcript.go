// Package transcript fits a conversation into a number of bytes, for a summary or a last request.
package transcript

import (
	"slices"
	"strings"

	"github.com/errand/errand/internal/truncate"
)

// minLineBytes is the length below which a line is dropped rather than truncated.
const minLineBytes = 60

// A Line is one message, call or result.
type Line struct {
	Text string
	// FromUser marks the user's own words, which take precedence over all other lines.
	FromUser bool
}

// Abridge joins the lines within about size bytes. The user's lines are truncated only if they alone exceed three quarters of it.
func Abridge(lines []Line, size int) string {
	texts := make([]string, len(lines))
	size -= allocate(texts, lines, true, size*3/4)
	allocate(texts, lines, false, size)
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
}

// Split returns the lines as chunks of at most about size bytes, with the user's lines complete. The other lines are truncated
// to fit the first chunk if the user's lines leave half of it, and to half a chunk otherwise.
func Split(lines []Line, size int) (chunks []string) {
	texts, userBytes := make([]string, len(lines)), 0
	for i, line := range lines {
		if line.FromUser {
			texts[i], userBytes = line.Text, userBytes+len(line.Text)
		}
	}
	allocate(texts, lines, false, max(size-userBytes, size/2))
	rest := strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
	for len(rest) > size+size/8 { // the margin covers line breaks and truncation marks
		chunk := strings.ToValidUTF8(rest[:size], "")
		if end := strings.LastIndexByte(chunk, '\n'); end > size/2 {
			chunk = chunk[:end+1]
		}
		chunks, rest = append(chunks, chunk), rest[len(chunk):]
	}
	return append(chunks, rest)
}

// allocate shares size bytes among the lines whose FromUser matches, stores them in texts, and returns the bytes used.
// Short lines stay complete, and the rest get equal shares. If there are too many, the oldest are dropped.
func allocate(texts []string, lines []Line, fromUser bool, size int) (used int) {
	var indexes []int
	for i, line := range lines {
		if line.FromUser == fromUser {
			indexes = append(indexes, i)
		}
	}
	indexes = indexes[max(0, len(indexes)-max(1, size/minLineBytes)):]
	slices.SortStableFunc(indexes, func(a, b int) int { return len(lines[a].Text) - len(lines[b].Text) })
	for n, i := range indexes {
		texts[i] = truncate.Bytes(lines[i].Text, max(minLineBytes, (size-used)/(len(indexes)-n)))
		used += len(texts[i])
	}
	return used
}
