package batch

import (
	"errors"
	"regexp"
	"strings"
)

// A Template is a task with {column} placeholders, in which {{ and }} stand for braces.
type Template struct {
	literals []string // the text before each placeholder, and after the last
	columns  []string
}

// ParseTemplate returns an error if text has no placeholder.
func ParseTemplate(text string) (Template, error) {
	t, offset := Template{literals: []string{""}}, 0
	for _, span := range regexp.MustCompile(`\{\{|\}\}|\{[^{}]+\}`).FindAllStringIndex(text, -1) {
		literal, token := &t.literals[len(t.literals)-1], text[span[0]:span[1]]
		*literal, offset = *literal+text[offset:span[0]], span[1]
		if token == "{{" || token == "}}" {
			*literal += token[:1]
		} else {
			t.columns, t.literals = append(t.columns, token[1:len(token)-1]), append(t.literals, "")
		}
	}
	t.literals[len(t.literals)-1] += text[offset:]
	if len(t.columns) == 0 {
		return t, errors.New(`the task names no column, so every row would get the same one; write it like "Translate {title}"`)
	}
	return t, nil
}

// render replaces placeholder i with values[i].
func (t Template) render(values []string) string {
	var text strings.Builder
	for i, value := range values {
		text.WriteString(t.literals[i] + value)
	}
	return text.String() + t.literals[len(values)]
}
