package replyparser

import (
	"regexp"
	"strings"
	"sync"

	"github.com/errand/errand/internal/lenientjson"
)

const (
	fence = "```"
	// maxTrailingProse is how much prose may follow a block. More is the model explaining a result that it has not seen.
	maxTrailingProse = 160
)

var inventedResult = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?im)^[\s>#*_-]*(?:(?:the |expected )?(?:observations?|output|results?|out|execution logs|calling tools|final answer)\b[*_ ]*:|(?:观察|输出|结果|运行结果)[*_ ]*[:：]|<tool_response>|<output>)`)
})

// A span is a fenced or tagged part of a reply.
type span struct {
	start, end int
	code       string
	python     bool
	unfinished bool // it ends within a string, as far as can be told
}

// CodeBlocks is the Python in the fences or code tags of a reply.
type CodeBlocks struct {
	// Code joins the blocks that follow each other. It is empty if there is none.
	Code string
	// Start and End are the byte range of those blocks in the reply.
	Start, End int
	// Overrun reports that the model continued past them, to invent the result.
	Overrun bool
}

// FindCodeBlocks finds the Python in a reply.
func FindCodeBlocks(text string, tools Tools) CodeBlocks {
	start := 0
	var blocks []string
	var last span
	overrun := false
	for at := 0; !overrun; {
		next, found := findNextSpan(text, at, tools)
		if len(blocks) > 0 {
			prose := text[last.end:next.start]
			overrun = len(prose) > maxTrailingProse || inventedResult().MatchString(prose) || found && !next.python && next.end < len(text)
		}
		if !found || overrun {
			break
		}
		if at = next.end; next.python && next.code != "" {
			if blocks == nil {
				start = next.start
			}
			blocks, last = addBlock(blocks, stripPrompts(next.code)), next
		}
	}
	return CodeBlocks{strings.Join(blocks, "\n\n"), start, last.end, overrun && !last.unfinished}
}

// addBlock lets code take the place of the blocks that it writes out again, so that nothing in them is done twice.
func addBlock(blocks []string, code string) []string {
	for _, from := range []int{0, max(0, len(blocks)-1)} {
		if startsWith(code, blocks[from:]) {
			return append(blocks[:from], code)
		}
	}
	return append(blocks, code)
}

func startsWith(code string, blocks []string) bool {
	for _, block := range blocks {
		rest, found := strings.CutPrefix(code, block)
		if !found || rest != "" && rest[0] != '\n' {
			return false
		}
		code = strings.TrimLeft(rest, "\n")
	}
	return true
}

// stripPrompts keeps what was typed in a transcript of Python's prompt, and drops the output that the model invented.
func stripPrompts(code string) string {
	if !strings.HasPrefix(code, ">>> ") {
		return code
	}
	var typed []string
	for line := range strings.SplitSeq(code, "\n") {
		if strings.HasPrefix(line, ">>> ") || strings.HasPrefix(line, "... ") {
			typed = append(typed, line[len(">>> "):])
		}
	}
	return strings.Join(typed, "\n")
}

// FenceCode returns Python as a Markdown block.
func FenceCode(code string) string { return fence + "python\n" + code + "\n" + fence }

// findNextSpan finds the next fence or code tag. If there is none, the span starts at the end of the text.
func findNextSpan(text string, from int, tools Tools) (span, bool) {
	for at := from; ; at++ {
		offset := strings.IndexAny(text[at:], "`<")
		if offset < 0 {
			return span{start: len(text)}, false
		}
		at += offset
		switch {
		case strings.HasPrefix(text[at:], fence):
			return parseFencedSpan(text, at, tools), true
		case strings.HasPrefix(text[at:], "<code>"):
			s := closeSpan(text, at, at+len("<code>"), "</code>")
			if inner, found := strings.CutPrefix(s.code, fence); found {
				_, inner, _ = strings.Cut(inner, "\n")
				s.code = dedent(strings.TrimSuffix(inner, fence))
			}
			// Within a sentence, the tag is only HTML.
			ownLine := at == 0 || text[at-1] == '\n'
			s.python = ownLine && s.end == len(text) || strings.Contains(text[at:s.end], "\n") || LooksLikeCode(s.code, tools)
			return s, true
		}
	}
}

func parseFencedSpan(text string, start int, tools Tools) span {
	rest := strings.TrimLeft(text[start:], "`")
	closer := text[start : len(text)-len(rest)]
	rest = strings.TrimLeft(rest, " ")
	body := strings.TrimLeftFunc(rest, lenientjson.IsWordRune)
	language := strings.ToLower(rest[:len(rest)-len(body)])
	switch language {
	case "python", "py", "python3", "ipython", "tool_code":
		s := closeSpan(text, start, len(text)-len(body), closer)
		s.python = true
		return s
	}
	s := closeSpan(text, start, len(text)-len(rest), closer)
	s.python = (language == "" || strings.HasPrefix(body, "(")) && LooksLikeCode(s.code, tools)
	return s
}

// closeSpan finds the closer that is not within one of the code's strings.
func closeSpan(text string, start, body int, closer string) span {
	s := span{start: start, end: len(text)}
	code := text[body:]
	length, inString := findCloser(code, closer)
	if length < 0 && inString {
		s.unfinished, length = true, strings.Index(code, closer)
	}
	if length >= 0 {
		code, s.end = code[:length], body+length+len(closer)
	} else {
		// A stop sequence can leave half of the closer.
		code = strings.TrimRight(code, " \t\r\n")
		for n := len(closer) - 1; n > 0; n-- {
			if trimmed, ok := strings.CutSuffix(code, closer[:n]); ok {
				code = trimmed
				break
			}
		}
	}
	s.code = dedent(code)
	return s
}

// dedent removes the blank lines around code, and the indentation that all its lines share.
func dedent(code string) string {
	code = strings.TrimRight(strings.ReplaceAll(code, "\r\n", "\n"), " \t\n")
	first := len(code) - len(strings.TrimLeft(code, " \t\n"))
	indent := code[strings.LastIndexByte(code[:first], '\n')+1 : first]
	lines := strings.Split(code[first:], "\n")
	for i := 1; i < len(lines) && indent != ""; i++ {
		if strings.TrimSpace(lines[i]) != "" && !strings.HasPrefix(lines[i], indent) {
			return code[first:]
		}
		lines[i] = strings.TrimPrefix(lines[i], indent)
	}
	return strings.Join(lines, "\n")
}
