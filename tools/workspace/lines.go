package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/errand/errand/internal/truncate"
	"github.com/errand/errand/internal/workspacefs"
)

// maxChangedLines bounds the lines that edit_file shows.
const maxChangedLines = 30

func (in readInput) hasLineRange() bool { return in.StartLine != 0 || in.EndLine != 0 }

// selectLines returns the lines from in.StartLine to in.EndLine, and a note that gives their numbers.
func selectLines(in readInput, lines iter.Seq[string]) (selected, note string, err error) {
	start, end := cmp.Or(in.StartLine, 1), cmp.Or(in.EndLine, math.MaxInt)
	if start < 1 || end < start {
		return "", "", fmt.Errorf("start_line=%d and end_line=%d are not a range; lines count from 1", in.StartLine, in.EndLine)
	}
	var text strings.Builder
	lineCount := 0
	for line := range lines {
		if lineCount++; lineCount >= start && lineCount <= end {
			if text.WriteString(line); text.Len() > maxTextBytes {
				return "", "", newTooLargeError("the range of lines", int64(text.Len()))
			}
		}
	}
	if start > lineCount {
		return "", "", fmt.Errorf("%s has no line %d: it has %d lines", in.Path, start, lineCount)
	}
	return text.String(), fmt.Sprintf("[Lines %d to %d of %d.]", start, min(end, lineCount), lineCount), nil
}

// selectLargeFileLines is selectLines for a file that is too large to decode whole.
func selectLargeFileLines(ctx context.Context, in readInput, file io.Reader) (selected, note string, err error) {
	scanner := scanLines(workspacefs.NewContextReader(ctx, file))
	selected, note, err = selectLines(in, func(yield func(string) bool) {
		for scanner.Scan() && yield(scanner.Text()+"\n") {
		}
	})
	if err = cmp.Or(workspacefs.WrapError(in.Path, scanner.Err()), err); err == nil {
		selected, err = decodeForModel(in, []byte(selected))
	}
	return selected, note, err
}

// describeChangedLines shows, with their numbers, the lines of after that differ from before.
func describeChangedLines(before, after string) string {
	oldLines, newLines := slices.Collect(strings.Lines(normalizeNewlines(before))), slices.Collect(strings.Lines(normalizeNewlines(after)))
	start, suffixCount := 0, 0
	for start < min(len(oldLines), len(newLines)) && oldLines[start] == newLines[start] {
		start++
	}
	for start+suffixCount < min(len(oldLines), len(newLines)) && oldLines[len(oldLines)-1-suffixCount] == newLines[len(newLines)-1-suffixCount] {
		suffixCount++
	}
	changed := newLines[start : len(newLines)-suffixCount]
	switch removedCount := len(oldLines) - len(newLines); {
	case len(changed) == 0 && removedCount == 0:
		return "No line changed."
	case len(changed) == 0:
		return fmt.Sprintf("Lines %d to %d were removed.", start+1, start+removedCount)
	}
	shown := []string{"The changed lines are now:"}
	for i, line := range changed[:min(len(changed), maxChangedLines)] {
		shown = append(shown, fmt.Sprintf("%d: %s", start+i+1, truncate.Chars(strings.TrimSuffix(line, "\n"), excerptChars)))
	}
	if len(changed) > maxChangedLines {
		shown = append(shown, fmt.Sprintf("… up to line %d.", start+len(changed)))
	}
	return strings.Join(shown, "\n")
}
