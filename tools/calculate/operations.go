package calculate

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
)

var (
	errTooLarge       = fmt.Errorf("a number in the calculation is over the limit of %d digits", maxDigits)
	errDivisionByZero = errors.New("division by zero")
)

const (
	maxBits = maxDigits*3322/1000 + 4
	// floatDigits is how many digits of a float64 are trusted, with a margin for the steps that follow.
	floatDigits = 14
	workingBits = 256
)

func checkBounds(n number, err error) (number, error) {
	if err != nil {
		return n, err
	}
	if n.digits != 0 {
		n.Rat, _ = new(big.Float).SetPrec(workingBits).SetRat(n.Rat).Rat(nil)
	}
	if n.Num().BitLen() > maxBits || n.Denom().BitLen() > maxBits {
		return n, errTooLarge
	}
	return n, nil
}

func applyOperator(operator string, a, b number) (number, error) {
	r := new(big.Rat)
	switch operator {
	case "+", "-":
		return add(operator, a, b)
	case "*":
		return newDerived(r.Mul(a.Rat, b.Rat), a, b), nil
	}
	if b.Sign() == 0 {
		return number{}, errDivisionByZero
	}
	quotient := newDerived(r.Quo(a.Rat, b.Rat), a, b)
	switch operator {
	case "//":
		return newExact(floor(quotient.roundToPrecision())), nil
	case "%":
		return add("-", stripPercent(a), newDerived(r.Mul(floor(quotient.roundToPrecision()), b.Rat), b))
	}
	return quotient, nil
}

// stripPercent clears the percent flag of n.
func stripPercent(n number) number { return newDerived(n.Rat, n) }

func add(operator string, a, b number) (number, error) {
	// A desk calculator makes 200 - 10% be 180, and a spreadsheet 199.9. They agree on 1 - 10%.
	if a.percent != b.percent && (a.percent || a.Cmp(big.NewRat(1, 1)) != 0) {
		return number{}, errors.New("adding or subtracting a percentage is ambiguous: multiply, as in 200 * (1 - 10%)")
	}
	r := new(big.Rat).Set(b.Rat)
	if operator == "-" {
		r.Neg(r)
	}
	sum := newDerived(r.Add(a.Rat, r), a, b)
	sum.percent = a.percent && b.percent
	// The remainder after approximate numbers cancel is rounding error.
	if sum.digits != 0 && a.Sign() != 0 && sum.Sign() != 0 && magnitude(a.Rat)-magnitude(sum.Rat) > sum.digits {
		sum.SetInt64(0)
	}
	return sum, nil
}

func floor(r *big.Rat) *big.Rat { return new(big.Rat).SetInt(new(big.Int).Div(r.Num(), r.Denom())) }

func intPower(base *big.Rat, exponent int64) *big.Rat {
	n := big.NewInt(max(exponent, -exponent))
	r := new(big.Rat).SetFrac(new(big.Int).Exp(base.Num(), n, nil), new(big.Int).Exp(base.Denom(), n, nil))
	if exponent < 0 {
		r.Inv(r)
	}
	return r
}

func power(base, exponent number) (number, error) {
	switch {
	case base.Sign() == 0 && exponent.Sign() < 0:
		return number{}, errDivisionByZero
	case exponent.Cmp(big.NewRat(1, 2)) == 0:
		return squareRoot(base)
	case !exponent.IsInt():
		return evaluateFloat("the power", func(x ...float64) float64 { return math.Pow(x[0], x[1]) }, base, exponent)
	case exponent.Num().BitLen() > 30:
		return number{}, errTooLarge
	}
	n := exponent.Num().Int64()
	if bits := max(base.Num().BitLen(), base.Denom().BitLen()); int64(bits)*max(n, -n) <= maxBits {
		return newDerived(intPower(base.Rat, n), base, exponent), nil
	}
	return floatPower(base, n)
}

// floatPower handles a power whose exact fraction may exceed maxBits though its value is small, as in 1.0001^3650.
func floatPower(base number, n int64) (number, error) {
	result, square := big.NewFloat(1).SetPrec(workingBits), new(big.Float).SetPrec(workingBits).SetRat(base.Rat)
	for rest := max(n, -n); rest > 0; rest >>= 1 {
		if exp := square.MantExp(nil); max(exp, -exp) > maxBits {
			return number{}, errTooLarge
		}
		if rest&1 == 1 {
			result.Mul(result, square)
		}
		square.Mul(square, square)
	}
	if base.IsInt() && base.digits == 0 {
		return newExact(intPower(base.Rat, n)), nil // now known to fit in maxBits
	}
	r, _ := result.Rat(nil)
	if n < 0 {
		r.Inv(r)
	}
	return newDerived(r, base, number{digits: significantDigits}), nil
}

func squareRoot(n number) (number, error) {
	if n.Sign() < 0 {
		return n, errors.New("a negative number has no real square root")
	}
	root := new(big.Rat).SetFrac(new(big.Int).Sqrt(n.Num()), new(big.Int).Sqrt(n.Denom()))
	if intPower(root, 2).Cmp(n.Rat) == 0 {
		return newDerived(root, n), nil
	}
	f := new(big.Float).SetPrec(workingBits).SetRat(n.Rat)
	root, _ = f.Sqrt(f).Rat(nil)
	return newDerived(root, n, number{digits: significantDigits}), nil
}

func factorial(n number) (number, error) {
	if !n.IsInt() || n.Sign() < 0 {
		return n, errors.New("a factorial needs a whole number that is not negative")
	}
	if n.Cmp(big.NewRat(maxDigits, 1)) > 0 {
		return n, errTooLarge
	}
	return newExact(new(big.Rat).SetInt(new(big.Int).MulRange(1, n.Num().Int64()))), nil
}

func evaluateFloat(name string, fn func(...float64) float64, args ...number) (number, error) {
	values := make([]float64, len(args))
	for i, arg := range args {
		if values[i], _ = arg.Float64(); math.IsInf(values[i], 0) || values[i] == 0 && arg.Sign() != 0 {
			return number{}, fmt.Errorf("%s needs numbers between 1e-308 and 1e308", name)
		}
	}
	r, ok := new(big.Rat).SetString(strconv.FormatFloat(fn(values...), 'g', -1, 64))
	if !ok {
		return number{}, fmt.Errorf("%s has no finite real value here", name)
	}
	return number{Rat: r, digits: floatDigits}, nil
}

func lookupConstant(name string) (number, error) {
	text, ok := map[string]string{
		"pi": "3.14159265358979323846264338327950288",
		"e":  "2.71828182845904523536028747135266250",
	}[name]
	if !ok {
		return number{}, fmt.Errorf("unknown name %.30q: write its value as a number", name)
	}
	r, _ := new(big.Rat).SetString(text)
	return number{Rat: r, digits: significantDigits}, nil
}

func callFunction(name string, args []number) (number, error) {
	x := args[0]
	byValue := func(a, b number) int { return a.Cmp(b.Rat) }
	switch name {
	case "min":
		return slices.MinFunc(args, byValue), nil
	case "max":
		return slices.MaxFunc(args, byValue), nil
	case "sum":
		var err error
		for i := 1; i < len(args) && err == nil; i++ {
			x, err = checkBounds(add("+", x, args[i]))
		}
		return x, err
	}
	switch name + "/" + strconv.Itoa(len(args)) {
	case "abs/1":
		return newDerived(new(big.Rat).Abs(x.Rat), x), nil
	case "floor/1":
		return newExact(floor(x.roundToPrecision())), nil
	case "ceil/1":
		r := floor(new(big.Rat).Neg(x.roundToPrecision()))
		return newExact(r.Neg(r)), nil
	case "round/1":
		return newExact(roundTo(x.roundToPrecision(), 0)), nil
	case "round/2":
		decimals := args[1]
		if !decimals.IsInt() || decimals.Num().CmpAbs(big.NewInt(maxDigits)) > 0 {
			return x, fmt.Errorf("round needs a whole number of places, at most %d", maxDigits)
		}
		return newExact(roundTo(x.roundToPrecision(), int(decimals.Num().Int64()))), nil
	case "sqrt/1":
		return squareRoot(x)
	case "pow/2":
		return power(x, args[1])
	case "factorial/1":
		return factorial(x)
	case "radians/1", "degrees/1":
		pi, _ := lookupConstant("pi")
		factor := newDerived(pi.Quo(pi.Rat, big.NewRat(180, 1)), pi)
		return applyOperator(map[string]string{"radians": "*", "degrees": "/"}[name], x, factor)
	case "log/2":
		return evaluateFloat(name, func(x ...float64) float64 { return math.Log(x[0]) / math.Log(x[1]) }, args...)
	}
	fn := lookupFloatFunction(name)
	if fn == nil || len(args) != 1 {
		return x, fmt.Errorf("there is no function %.30s of %d argument(s); there are: %s", name, len(args), functionNames)
	}
	return evaluateFloat(name, func(x ...float64) float64 { return fn(x[0]) }, x)
}

const functionNames = "abs(x) round(x, places?) floor(x) ceil(x) sqrt(x) pow(x, y) factorial(n) min(…) max(…) sum(…) " +
	"exp(x) ln(x) log(x, base?) log10(x) log2(x), and sin cos tan asin acos atan radians degrees"

func lookupFloatFunction(name string) func(float64) float64 {
	// A float64 only comes near a multiple of pi, and would give sin(pi) as 1.2e-16.
	snapToZero := func(fn func(float64) float64) func(float64) float64 {
		return func(x float64) float64 {
			if y := fn(x); math.Abs(y) > math.Abs(x)*3e-16 {
				return y
			}
			return 0
		}
	}
	sin, cos := snapToZero(math.Sin), snapToZero(math.Cos)
	return map[string]func(float64) float64{
		"exp": math.Exp, "ln": math.Log, "log": math.Log, "log10": math.Log10, "log2": math.Log2,
		"sin": sin, "cos": cos, "tan": func(x float64) float64 { return sin(x) / cos(x) },
		"asin": math.Asin, "acos": math.Acos, "atan": math.Atan,
	}[name]
}
