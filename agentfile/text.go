package agentfile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/suggest"
)

func isURL(text string) bool {
	text = strings.ToLower(text)
	return strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://")
}

func isJSON(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "{") }

func isPythonFile(name string) bool {
	return strings.HasSuffix(strings.ToLower(name), ".py") && !isURL(name)
}

func hasHomePrefix(path string) bool {
	return path == "~" || strings.HasPrefix(path, "~/") || strings.HasPrefix(path, `~\`)
}

func pathExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// splitNames splits each item at spaces and commas, Chinese ones too, so that "pandas numpy" is two names.
func splitNames(items ...string) []string {
	return strings.FieldsFunc(strings.Join(items, " "), func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune(",，、;；", r)
	})
}

// splitCommand splits a command line at the spaces outside quotes. A backslash is itself, as Windows paths need.
func splitCommand(line string) ([]string, error) {
	var args []string
	var word strings.Builder
	var quote rune
	inWord := false
	for _, r := range line + " " {
		switch {
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote, inWord = r, true
		case quote != 0 || !unicode.IsSpace(r):
			word.WriteRune(r)
			inWord = true
		case inWord:
			args, inWord = append(args, word.String()), false
			word.Reset()
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("the command has a %c that is never closed", quote)
	}
	if len(args) == 0 {
		return nil, errors.New("the command is empty")
	}
	return args, nil
}

// suggestChoice returns the end of an error message: the most similar of known, or else all of them.
func suggestChoice(word string, known []string) string {
	word = strings.ToLower(word)
	best := suggest.Nearest(word, known, min(3, 1+len(word)/4))
	for _, candidate := range known {
		if len(word) > 3 && len(candidate) > 3 && (strings.Contains(candidate, word) || strings.Contains(word, candidate)) {
			best = cmp.Or(best, candidate)
		}
	}
	switch {
	case best != "":
		return "did you mean " + best + "?"
	case len(known) == 0:
		return "there are none"
	}
	return "use one of " + strings.Join(known[:min(len(known), 60)], ", ")
}
