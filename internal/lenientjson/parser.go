package lenientjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const maxDepth = 100

// ErrOpenString says that the text ends within a string.
var ErrOpenString = errors.New("not JSON: cut off in a string")

// A parser writes strict JSON as it reads.
type parser struct {
	text      string
	offset    int
	out       []byte
	openCount int // lists and objects that are not closed yet
}

func (p *parser) newSyntaxError(reason string) error {
	return fmt.Errorf("not JSON: %s at byte %d", reason, p.offset)
}

func (p *parser) skipSpace() {
	for {
		rest := strings.TrimLeftFunc(p.text[p.offset:], unicode.IsSpace)
		p.offset = len(p.text) - len(rest)
		var terminator string
		switch {
		case p.openCount == 0:
			return // around the value, slashes are text
		case strings.HasPrefix(rest, "//"), strings.HasPrefix(rest, "#"):
			terminator = "\n"
		case strings.HasPrefix(rest, "/*"):
			terminator = "*/"
		default:
			return
		}
		_, rest, _ = strings.Cut(rest, terminator)
		p.offset = len(p.text) - len(rest)
	}
}

func (p *parser) consume(token string) bool {
	p.skipSpace()
	if !strings.HasPrefix(p.text[p.offset:], token) {
		return false
	}
	p.offset += len(token)
	return true
}

func (p *parser) readIdentifier() string {
	p.skipSpace()
	start := p.offset
	p.offset = len(p.text) - len(strings.TrimLeftFunc(p.text[start:], IsWordRune))
	return p.text[start:p.offset]
}

func (p *parser) parseValue(depth int) error {
	if depth > maxDepth {
		return p.newSyntaxError("nested too deeply")
	}
	item := func() error { return p.parseValue(depth + 1) }
	switch {
	case p.consume("{"):
		return p.parseContainer('{', "}", '}', func() error { return p.parseMember(depth + 1) })
	case p.consume("["):
		return p.parseContainer('[', "]", ']', item)
	case depth > 0 && p.consume("("):
		return p.parseContainer('[', ")", ']', item)
	case p.offset == len(p.text):
		return p.newSyntaxError("cut off")
	case p.text[p.offset] == '"' || p.text[p.offset] == '\'':
		return p.parseString()
	case strings.ContainsRune("+-.0123456789", rune(p.text[p.offset])):
		return p.parseNumber()
	}
	switch p.readIdentifier() {
	case "true", "True":
		p.out = append(p.out, "true"...)
	case "false", "False":
		p.out = append(p.out, "false"...)
	case "null", "None":
		p.out = append(p.out, "null"...)
	default:
		return p.newSyntaxError("expected a value")
	}
	return nil
}

func (p *parser) parseContainer(open byte, terminator string, closed byte, item func() error) error {
	p.out = append(p.out, open)
	err := p.parseList(terminator, item)
	p.out = append(p.out, closed)
	return err
}

// parseList reads items up to the terminator, and allows a comma after the last.
func (p *parser) parseList(terminator string, item func() error) error {
	p.openCount++
	defer func() { p.openCount-- }()
	for first := true; !p.consume(terminator); first = false {
		if !first {
			if !p.consume(",") && !p.consume("，") {
				return p.newSyntaxError("expected , or " + terminator)
			}
			if p.consume(terminator) {
				break
			}
			p.out = append(p.out, ',')
		}
		if err := item(); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) parseMember(depth int) error {
	if name := p.readIdentifier(); name != "" {
		p.out = appendString(p.out, name)
	} else if p.offset == len(p.text) || p.text[p.offset] != '"' && p.text[p.offset] != '\'' {
		return p.newSyntaxError("expected a name")
	} else if err := p.parseString(); err != nil {
		return err
	}
	if !p.consume(":") && !p.consume("：") {
		return p.newSyntaxError("expected :")
	}
	p.out = append(p.out, ':')
	return p.parseValue(depth)
}

func (p *parser) parseNumber() error {
	start := p.offset
	p.offset = len(p.text) - len(strings.TrimLeft(p.text[start:], "+-.0123456789eE"))
	number := strings.TrimSuffix(strings.TrimPrefix(p.text[start:p.offset], "+"), ".")
	if fraction, ok := strings.CutPrefix(strings.TrimPrefix(number, "-"), "."); ok {
		number = number[:len(number)-len(fraction)-1] + "0." + fraction
	}
	if !json.Valid([]byte(number)) {
		return p.newSyntaxError("not a number")
	}
	p.out = append(p.out, number...)
	return nil
}

// parseString reads a string in single, double or triple quotes, with line breaks in it or not.
func (p *parser) parseString() error {
	quote := p.text[p.offset : p.offset+1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(p.text[p.offset:], triple) {
		quote = triple
	}
	p.offset += len(quote)
	p.out = append(p.out, '"')
	for stops := quote[:1] + `\`; ; {
		length := strings.IndexAny(p.text[p.offset:], stops)
		if length < 0 {
			p.offset = len(p.text)
			return ErrOpenString
		}
		p.out = appendEscaped(p.out, p.text[p.offset:p.offset+length])
		p.offset += length
		switch {
		case strings.HasPrefix(p.text[p.offset:], quote):
			p.offset += len(quote)
			p.out = append(p.out, '"')
			return nil
		case p.text[p.offset] == '\\':
			p.out = appendEscaped(p.out, p.readEscape())
		default:
			p.out = appendEscaped(p.out, quote[:1])
			p.offset++
		}
	}
}

// readEscape reads a backslash and what it escapes. One that escapes nothing stands for itself, as in Python, so \d survives.
func (p *parser) readEscape() string {
	rest := p.text[p.offset+1:]
	if rest != "" {
		if i := strings.IndexByte(`"'\/bfnrt`, rest[0]); i >= 0 {
			p.offset += 2
			return "\"'\\/\b\f\n\r\t"[i : i+1]
		}
	}
	r, ok := p.readCodeUnit()
	if !ok {
		p.offset++
		return `\`
	}
	if savedOffset := p.offset; utf16.IsSurrogate(r) {
		low, _ := p.readCodeUnit()
		if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
			p.offset = savedOffset
		}
	}
	return string(r)
}

func (p *parser) readCodeUnit() (rune, bool) {
	rest := p.text[p.offset:]
	if len(rest) < 6 || rest[:2] != `\u` {
		return 0, false
	}
	unit, err := strconv.ParseUint(rest[2:6], 16, 16)
	if err != nil {
		return 0, false
	}
	p.offset += 6
	return rune(unit), true
}

func appendString(out []byte, text string) []byte {
	return append(appendEscaped(append(out, '"'), text), '"')
}

func appendEscaped(out []byte, text string) []byte {
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case r == '\n':
			out = append(out, `\n`...)
		case r == '\t':
			out = append(out, `\t`...)
		case r < ' ':
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}
