package calculate

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

func TestResults(t *testing.T) {
	for expression, expected := range map[string]string{
		"20898*0.9": "18808.2", "(18999 + 1899) * (1 - 10%)": "18808.2", "0.1+0.2": "0.3", "1/3*3": "1",
		"2/3": "0.66666666666666666667", "10^30/3": "333333333333333333333333333333.33", "1/1024": "0.0009765625",
		"2**64": "18446744073709551616", "2^3^2": "512", "-2^2": "-4", "2^-2": "0.25", "(-2)^3": "-8", "0^0": "1", "--3": "3",
		"7//2": "3", "-7//2": "-4", "-7 % 3": "2", "7 % -3": "-2", "7%3": "1", "5.5 % 2": "1.5",
		"15% * 200": "30", "200 * 15%": "30", "10% + 5%": "0.15", "100 + 100*5%": "105",
		"-5% + 10%": "0.05", "sum(10%, 20%)": "0.3", "200 * (1 + -10%)": "180",
		"（１８９９９＋１８９９）×０．９＝": "18808.2", "10 ÷ 4 − 1 = ?": "1.5", "¥18,999 + $1,899.50": "20898.5", "1,234,567": "1234567",
		"1_000 + 1e3 + 2.5E-1 + .5 + 010": "2010.75", "3² + 10⁻¹": "9.1", "5!": "120", "[1+2]*3": "9", "\uFEFF1 +\r\n\u00a02": "3",
		"sqrt(2)": "1.4142135623730950488", "√16": "4", "sqrt(2)^2": "2", "floor(sqrt(2)^2)": "2", "sqrt(2)^2 - 2": "0", "math.sqrt(2.25)": "1.5",
		"round(2.675, 2)": "2.68", "round(-2.5)": "-3", "round(1234, -2)": "1200", "round(-0.2)": "0", "ceil(-1.5)": "-1", "ABS(-3)": "3",
		"max(1, 234)": "234", "min(3,2)": "2", "sum([1, 2, 3.5])": "6.5", "pow(2,10)": "1024", "27^(1/3)": "3",
		"log(e)": "1", "log(1000, 10)": "3", "log10(0.001)": "-3", "sin(π)": "0", "cos(radians(60))": "0.5", "2*pi": "6.2831853071795864769",
		"round(1000 * 1.0001^3650, 2)": "1440.49", "10^999 / 10^998": "10", "1^1000000": "1", "0^1000000": "0",
	} {
		if got, err := evaluate(t.Context(), expression); string(got) != expected || err != nil {
			t.Errorf("%s = %s, %v; expected %s", expression, got, err, expected)
		}
	}
}

func TestErrors(t *testing.T) {
	for expression, expected := range map[string]string{
		" ": "empty", "1/0": "by zero", "1 % 0": "by zero", "0^-1": "by zero", "1 +": "too soon", "(1": "too soon", "1)": "cannot read",
		"max(1,234)": "one number or two", "1,5": "point", "0,500": "point", "1.234,56": "point", "1.2.3": "not a number",
		"200 + -10%": "ambiguous", "sum(200, 10%)": "ambiguous",
		"200 - 10%": "ambiguous", "7%-3": "ambiguous", "2 3": "cannot read", "1/2(3)": "with * for each", "3万": "万", "price * 2": `"price"`,
		"__import__('os')": "cannot read", "open(1)": "no function", "sqrt(1, 2)": "no function", "round(1, 0.5)": "whole",
		"sqrt(-1)": "negative", "(-8)^(1/3)": "no finite", "ln(0)": "no finite", "tan(pi/2)": "no finite", "2.5!": "whole",
		"9^9^9": "limit", "9^9^9^9": "limit", "0.5^999999": "limit", "1e999999999999999999999": "limit", "999999!": "limit", "10^999*10^999": "limit",
		strings.Repeat("(", 200): "nested", strings.Repeat("-", 200) + "1": "nested", strings.Repeat("1+", maxExpressionChars): "characters",
	} {
		if got, err := evaluate(t.Context(), expression); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.30s = %s, %v; expected an error with %q", expression, got, err, expected)
		}
	}
}

func TestEvaluateRandomInput(t *testing.T) {
	tokens := strings.Fields("0 1 9 .5 1e9 999 + - * / // % ^ ( ) , ! ² ⁻ √ pi sqrt( round( max( ln( sin( [ ] 万 e")
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var expression strings.Builder
		for range random.IntN(9) {
			expression.WriteString(tokens[random.IntN(len(tokens))])
		}
		if got, err := evaluate(t.Context(), expression.String()); err == nil && !json.Valid([]byte(got)) {
			t.Fatalf("%s = %q", expression.String(), got)
		}
	}
}

func ExampleTool() {
	model := errandtest.Script(errandtest.Call("calculate", `{"expression": "20898 * 0.9"}`), errandtest.Echo())
	agent := &errand.Agent{Model: model, Tools: []errand.Tool{Tool()}}
	result, err := agent.Run(context.Background(), "Take 10% off 20,898.")
	fmt.Println(result.Answer, err)
	// Output: 18808.2 <nil>
}
