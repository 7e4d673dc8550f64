package workspace

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/truncate"
)

const (
	maxPatternBytes = 1000
	maxMatches      = 50_000 // for code
	maxShownMatches = 200
	excerptChars    = 240
)

type searchInput struct {
	Pattern  string `json:"pattern"`
	Encoding string `json:"encoding,omitempty"`
	Path     string `json:"path,omitempty"`
}

func (w *Workspace) searchFiles(ctx context.Context, in searchInput) (errand.Output, error) {
	if in.Pattern == "" || len(in.Pattern) > maxPatternBytes {
		return errand.Output{}, fmt.Errorf("the pattern must have 1 to %d bytes", maxPatternBytes)
	}
	if _, err := lookUpEncoding(in.Encoding); err != nil && in.Encoding != "" {
		return errand.Output{}, fmt.Errorf("files %w", err)
	}
	find := newMatcher(in.Pattern)
	d, err := w.FS().Open(ctx)
	if err != nil {
		return errand.Output{}, err
	}
	defer d.Close()
	selection, err := selectFiles(ctx, d, in.Path)
	if err != nil {
		return errand.Output{}, err
	}
	limit := maxShownMatches
	if errand.FromCode(ctx) {
		limit = maxMatches
	}
	var found []string
	search := &fileSearch{directory: d, find: find, encodingName: in.Encoding, skipped: map[skipReason][]string{}}
	for _, rel := range selection.files {
		if len(found) > limit || ctx.Err() != nil {
			break
		}
		if find(rel) >= 0 || matchGlob(in.Pattern, rel) {
			found = append(found, quoteName(rel))
		}
		found = append(found, search.searchFile(ctx, rel, limit+1-len(found))...)
	}
	switch {
	case ctx.Err() != nil:
		return errand.Output{}, ctx.Err()
	case !errand.FromCode(ctx):
		return errand.Output{Text: joinLines(formatMatches(found), search.describeSkipped(), selection.ignoredNote)}, nil
	case len(found) > limit:
		return errand.Output{}, fmt.Errorf("there are more matches than the limit of %d; use a narrower pattern", limit)
	}
	output, err := toListOutput(found)
	output.Warning = joinLines(search.describeSkipped(), selection.ignoredNote)
	return output, err
}

// newMatcher returns a function that gives the index of the first match in any letter case, or -1.
// A pattern also matches as it stands, since a model may well mean "total (USD)" so.
func newMatcher(pattern string) func(line string) int {
	literal, lower := regexp.QuoteMeta(pattern), strings.ToLower(pattern)
	expression, err := regexp.Compile("(?i)" + literal + "|" + pattern)
	plain := err != nil || literal == pattern
	if plain {
		expression = regexp.MustCompile("(?i)" + literal)
	}
	return func(line string) int {
		if plain && !strings.Contains(strings.ToLower(line), lower) { // many times faster
			return -1
		}
		if at := expression.FindStringIndex(line); at != nil {
			return at[0]
		}
		return -1
	}
}

func formatMatches(found []string) string {
	text, remaining := fitLines(found[:min(len(found), maxShownMatches)])
	if remaining > 0 || len(found) > maxShownMatches {
		return text + "\n[There are more matches. Use a narrower pattern.]"
	}
	return cmp.Or(text, "Nothing matches.")
}

// makeExcerpt shortens a line to what is around a match.
func makeExcerpt(line string, at int) string {
	if start := at - excerptChars/3; start > 0 && utf8.RuneCountInString(line) > excerptChars {
		for !utf8.RuneStart(line[start]) {
			start--
		}
		line = "…" + line[start:]
	}
	return truncate.Chars(strings.TrimSpace(line), excerptChars)
}

// joinFirst names the first n of a list, and counts the rest.
func joinFirst(names []string, n int) string {
	text := truncate.Chars(strings.Join(names[:min(n, len(names))], ", "), 100*n)
	if len(names) > n {
		text += fmt.Sprintf(" and %d more", len(names)-n)
	}
	return text
}
