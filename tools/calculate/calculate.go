// Package calculate has the tool calculate, which does arithmetic in exact fractions, so that 0.1+0.2 is 0.3.
package calculate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/errand/errand"
)

// These limits also bound the time that an expression takes.
const (
	maxExpressionChars = 10_000
	maxDepth           = 100
	maxDigits          = 1000 // of a numerator or a denominator
	// significantDigits is how many significant digits are kept of a non-terminating decimal.
	significantDigits = 20
)

// Tool returns calculate(expression), whose result is a number.
func Tool() errand.Tool {
	type input struct {
		Expression string `json:"expression"`
	}
	tool := errand.Func("calculate", "Evaluate an arithmetic expression exactly.",
		func(ctx context.Context, in input) (json.Number, error) { return evaluate(ctx, in.Expression) })
	tool.Level, tool.Returns = errand.Compute, "float"
	return tool
}

func evaluate(ctx context.Context, expression string) (json.Number, error) {
	if utf8.RuneCountInString(expression) > maxExpressionChars {
		return "", fmt.Errorf("the expression is over the limit of %d characters", maxExpressionChars)
	}
	p := parser{ctx: ctx, rest: normalizeExpression(expression)}
	if p.rest == "" {
		return "", errors.New("the expression is empty")
	}
	result, err := p.parseSum()
	if err != nil {
		return "", err
	}
	if p.peek() != "" {
		return "", p.newSyntaxError()
	}
	return json.Number(result.String()), nil
}

// normalizeExpression rewrites the symbols of typeset and East Asian text in ASCII.
func normalizeExpression(expression string) string {
	text := strings.NewReplacer(
		"**", "^", "×", "*", "✕", "*", "·", "*", "⋅", "*", "∗", "*", "÷", "/", "∕", "/", "−", "-", "–", "-",
		"π", "pi", "math.", "", "\uFEFF", "", "\u200B", "",
	).Replace(strings.ToLower(width.Fold.String(expression)))
	return strings.TrimRight(strings.TrimSpace(text), "=? ")
}

// A number is a fraction. It is approximate if it derives from an irrational number, and then has digits significant digits.
type number struct {
	*big.Rat
	digits  int  // zero if exact
	percent bool // written with a percent sign
}

func newExact(r *big.Rat) number { return number{Rat: r} }

// newDerived gives a result the precision of its least precise operand.
func newDerived(r *big.Rat, operands ...number) number {
	n := newExact(r)
	for _, operand := range operands {
		if operand.digits != 0 && (n.digits == 0 || operand.digits < n.digits) {
			n.digits = operand.digits
		}
	}
	return n
}

func (n number) String() string {
	if decimals, ends := n.FloatPrec(); ends && n.digits == 0 {
		return n.FloatString(decimals)
	}
	if n.Sign() == 0 {
		return "0"
	}
	decimals := max(significantDigits-magnitude(n.Rat), 2)
	if n.digits != 0 {
		decimals = n.digits - magnitude(n.Rat)
	}
	return newExact(roundTo(n.Rat, decimals)).String()
}

// roundToPrecision rounds an approximate number to its significant digits, so that floor(sqrt(2)^2) is 2.
func (n number) roundToPrecision() *big.Rat {
	if n.digits == 0 || n.Sign() == 0 {
		return n.Rat
	}
	return roundTo(n.Rat, n.digits-magnitude(n.Rat))
}

// magnitude is the m for which 10^(m-1) <= |r| < 10^m.
func magnitude(r *big.Rat) int {
	abs := new(big.Rat).Abs(r)
	m := len(abs.Num().String()) - len(abs.Denom().String())
	if abs.Cmp(powerOfTen(m)) >= 0 {
		m++
	}
	return m
}

func powerOfTen(n int) *big.Rat { return intPower(big.NewRat(10, 1), int64(n)) }

// roundTo rounds halves away from zero.
func roundTo(r *big.Rat, decimals int) *big.Rat {
	scale := powerOfTen(decimals)
	whole, _ := new(big.Rat).SetString(new(big.Rat).Mul(r, scale).FloatString(0))
	return whole.Quo(whole, scale)
}
