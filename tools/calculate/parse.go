package calculate

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A parser evaluates as it reads, with Python's order of operations.
type parser struct {
	ctx         context.Context
	rest        string
	depth       int
	inArguments bool // where a comma separates
}

const (
	digits       = "0123456789"
	superscripts = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
	currencies   = "$¥€£"
)

// peek skips white space and returns the next character.
func (p *parser) peek() string {
	p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	_, size := utf8.DecodeRuneInString(p.rest)
	return p.rest[:size]
}

// consume consumes the first of the symbols that comes next, and returns it.
func (p *parser) consume(symbols ...string) string {
	p.peek()
	for _, symbol := range symbols {
		if rest, ok := strings.CutPrefix(p.rest, symbol); ok {
			p.rest = rest
			return symbol
		}
	}
	return ""
}

// consumeSet consumes the characters of a set.
func (p *parser) consumeSet(set string) string {
	rest := strings.TrimLeft(p.rest, set)
	taken := p.rest[:len(p.rest)-len(rest)]
	p.rest = rest
	return taken
}

func (p *parser) newSyntaxError() error {
	if p.peek() == "" {
		return errors.New("the expression ends too soon: a number or a closing bracket is missing")
	}
	if p.peek() == "," {
		return errors.New("unexpected comma: write decimals with a point, as in 1234.5, and one expression at a time")
	}
	return fmt.Errorf("cannot read %.20q: use numbers, + - * / // %% ^, brackets and functions, with * for each product", p.rest)
}

func (p *parser) parseSum() (number, error) { return p.parseBinary(p.parseProduct, "+", "-") }

func (p *parser) parseProduct() (number, error) {
	return p.parseBinary(p.parseUnary, "*", "//", "/", "%")
}

func (p *parser) parseBinary(operand func() (number, error), operators ...string) (number, error) {
	left, err := operand()
	for err == nil {
		operator := p.consume(operators...)
		if operator == "" {
			break
		}
		var right number
		if right, err = operand(); err != nil {
			break
		}
		left, err = checkBounds(applyOperator(operator, left, right))
	}
	return left, err
}

func (p *parser) parseUnary() (number, error) {
	if err := p.ctx.Err(); err != nil {
		return number{}, err
	}
	p.depth++
	defer func() { p.depth-- }()
	if p.depth > maxDepth {
		return number{}, fmt.Errorf("the expression is nested over the limit of %d levels", maxDepth)
	}
	sign := p.consume("-", "+", "√")
	if sign == "" {
		return p.parsePower()
	}
	n, err := p.parseUnary()
	switch {
	case err != nil || sign == "+":
		return n, err
	case sign == "√":
		return squareRoot(n)
	}
	n.Rat = new(big.Rat).Neg(n.Rat) // a percentage stays one
	return n, nil
}

func (p *parser) parsePower() (number, error) {
	base, err := p.parsePostfix()
	if err != nil || p.consume("^") == "" {
		return base, err
	}
	exponent, err := p.parseUnary()
	if err != nil {
		return base, err
	}
	return checkBounds(power(base, exponent))
}

func (p *parser) parsePostfix() (number, error) {
	n, err := p.parseAtom()
	if err != nil {
		return n, err
	}
	if superscript := p.consumeSet(superscripts); superscript != "" {
		exponent, ok := new(big.Rat).SetString(strings.Map(superscriptToASCII, superscript))
		if !ok {
			return n, fmt.Errorf("cannot read the exponent %s", superscript)
		}
		return checkBounds(power(n, newExact(exponent)))
	}
	attached := strings.HasPrefix(p.rest, "%")
	if p.consume("!") != "" {
		return checkBounds(factorial(n))
	}
	if p.atPercent(attached) {
		p.consume("%")
		n = newDerived(new(big.Rat).Mul(n.Rat, big.NewRat(1, 100)), n)
		n.percent = true
	}
	return n, nil
}

func superscriptToASCII(superscript rune) rune {
	index := utf8.RuneCountInString(superscripts[:strings.IndexRune(superscripts, superscript)])
	return rune((digits + "-")[index])
}

// atPercent distinguishes a percent sign from the remainder operator, which has an operand after it.
// Before a sign, spacing decides: 10% - 3% has a percentage, and 10 % -3 a remainder.
func (p *parser) atPercent(attached bool) bool {
	if p.peek() != "%" {
		return false
	}
	next := strings.TrimSpace(p.rest[1:])
	return next == "" || strings.ContainsAny(next[:1], ")],*/^") || attached && strings.ContainsAny(next[:1], "+-")
}

func (p *parser) parseAtom() (number, error) {
	p.peek()
	p.consumeSet(currencies)
	next := p.peek()
	switch {
	case p.consume("(") != "":
		return p.parseBracketed(")")
	case p.consume("[") != "":
		return p.parseBracketed("]")
	case next != "" && strings.Contains(digits+".", next):
		return p.parseLiteral()
	case next >= "a" && next <= "z":
		return p.parseIdentifier(p.consumeSet("abcdefghijklmnopqrstuvwxyz_" + digits))
	}
	return number{}, p.newSyntaxError()
}

func (p *parser) parseBracketed(closing string) (number, error) {
	n, err := p.parseSum()
	if err == nil && p.consume(closing) == "" {
		err = p.newSyntaxError()
	}
	return n, err
}

func (p *parser) parseLiteral() (number, error) {
	text := p.consumeSet(digits + "_")
	if text != "" && len(text) <= 3 && text[0] != '0' {
		for startsWithThousands(p.rest) {
			if p.inArguments {
				return number{}, fmt.Errorf("%s%s in a function call may be one number or two: drop the comma, or put a space after it", text, p.rest[:4])
			}
			text, p.rest = text+p.rest[1:4], p.rest[4:]
		}
	}
	text += p.consumeSet(digits + "._")
	if len(p.rest) > 1 && p.rest[0] == 'e' && strings.ContainsAny(p.rest[1:2], digits+"+-") {
		p.rest = p.rest[1:]
		exponent := p.consumeSet("+-") + p.consumeSet(digits)
		// What is out of range reads as the largest value.
		if n, _ := strconv.Atoi(exponent); n > maxDigits || n < -maxDigits {
			return number{}, errTooLarge
		}
		text += "e" + exponent
	}
	r, ok := new(big.Rat).SetString(strings.ReplaceAll(text, "_", ""))
	if !ok {
		return number{}, fmt.Errorf("%.30q is not a number", text)
	}
	return checkBounds(newExact(r), nil)
}

func startsWithThousands(text string) bool {
	rest, ok := strings.CutPrefix(text, ",")
	return ok && len(rest)-len(strings.TrimLeft(rest, digits)) == 3
}

func (p *parser) parseIdentifier(name string) (number, error) {
	if p.consume("(") == "" {
		return lookupConstant(name)
	}
	outer := p.inArguments
	p.inArguments = true
	args, err := p.parseArguments(name == "sum" || name == "min" || name == "max")
	p.inArguments = outer
	if err != nil {
		return number{}, err
	}
	return checkBounds(callFunction(name, args))
}

// parseArguments reads up to the closing bracket of a call. With allowList, they may be written as one list.
func (p *parser) parseArguments(allowList bool) ([]number, error) {
	list := allowList && p.consume("[") != ""
	var args []number
	for more := true; more; more = p.consume(",") != "" {
		arg, err := p.parseSum()
		if err != nil {
			return nil, err
		}
		args = append(args, arg)
	}
	if list && p.consume("]") == "" || p.consume(")") == "" {
		return nil, p.newSyntaxError()
	}
	return args, nil
}
