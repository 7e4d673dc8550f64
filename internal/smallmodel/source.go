package smallmodel

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// This file reads a block's source without executing it. Where it is unsure, it takes a value to be computed.

type sourcePatterns struct{ literal, placeholder, name, assignment, output, operator, fileAccess *regexp.Regexp }

var getSourcePatterns = sync.OnceValue(func() sourcePatterns {
	return sourcePatterns{
		literal:     regexp.MustCompile(`(?s)#[^\n]*|(?:\b[fFrRbB]{1,2})?(?:""".*?"""|'''.*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')`),
		placeholder: regexp.MustCompile(`\{([^{}:!]*)`),
		name:        regexp.MustCompile(`\d[\w.]*|([\pL_][\pL\pN_]*)`),
		assignment:  regexp.MustCompile(`(?s)^([\pL_][\pL\pN_]*)\s*=([^=].*)`),
		output:      regexp.MustCompile(`(?s)^\s*(print|final_answer)\((?:answer\s*=)?(.*)`),
		operator:    regexp.MustCompile(`[\pL\pN_)]\s*[-+*/%]`),
		fileAccess:  regexp.MustCompile(`\b(?:open|read\w*|load\w*|\w+from(?:txt|file)|r?glob|os|shutil|Path|subprocess|connect|\w+File|\w+Reader)\b`),
	}
})

// constantNames are the names that an expression may use without depending on any data.
var constantNames = []string{"True", "False", "None", "round", "str", "int", "float", "format"}

// A sourceSummary says where the values of a block come from.
type sourceSummary struct {
	isConstant        bool // the block only imports, assigns and outputs constants
	hasConstantAnswer bool // the argument of each final_answer is a constant
	hasArithmetic     bool // some constant is the result of an operator
	accessesFiles     bool
}

func summarizeSource(code string) sourceSummary {
	patterns := getSourcePatterns()
	statements := slices.DeleteFunc(splitStatements(code), func(s string) bool {
		return strings.HasPrefix(s, "import ") || strings.HasPrefix(s, "from ")
	})
	summary := sourceSummary{isConstant: true, hasConstantAnswer: true}
	constants := map[string]bool{}
	for _, name := range constantNames {
		constants[name] = true
	}
	for _, statement := range statements {
		target, expression := "", statement
		assignment, output := patterns.assignment.FindStringSubmatch(statement), patterns.output.FindStringSubmatch(statement)
		if assignment != nil {
			target, expression = assignment[1], assignment[2]
		} else if output != nil {
			expression = output[2]
		}
		names := listNames(expression)
		isConstant := !slices.ContainsFunc(names, func(name string) bool { return !constants[name] })
		if isConstant {
			summary.hasArithmetic = summary.hasArithmetic || patterns.operator.MatchString(expression)
		} else if output == nil {
			for _, name := range names { // the statement may modify it
				constants[name] = slices.Contains(constantNames, name)
			}
		}
		constants[target] = isConstant
		summary.isConstant = summary.isConstant && isConstant
		summary.hasConstantAnswer = summary.hasConstantAnswer && (isConstant || !strings.Contains(statement, "final_answer"))
		summary.accessesFiles = summary.accessesFiles || patterns.fileAccess.MatchString(statement)
	}
	summary.hasConstantAnswer = summary.hasConstantAnswer && strings.Contains(code, "final_answer")
	return summary
}

// splitStatements returns the logical lines of code, without comments, and with each string reduced to its placeholders.
func splitStatements(code string) (statements []string) {
	patterns := getSourcePatterns()
	code = patterns.literal.ReplaceAllStringFunc(code, func(literal string) string {
		if literal[0] == '#' {
			return ""
		}
		var expressions []string
		if prefix := literal[:strings.IndexAny(literal, `"'`)]; strings.ContainsAny(prefix, "fF") {
			for _, match := range patterns.placeholder.FindAllStringSubmatch(literal, -1) {
				expressions = append(expressions, match[1])
			}
		}
		return `"` + strings.Join(expressions, ",") + `"`
	})
	depth, start := 0, 0
	for i, r := range code + "\n" {
		switch {
		case strings.ContainsRune("([{", r):
			depth++
		case strings.ContainsRune(")]}", r):
			depth--
		case i == len(code) || depth <= 0 && (r == '\n' || r == ';'):
			if statement := code[start:i]; strings.TrimSpace(statement) != "" {
				statements = append(statements, statement)
			}
			if start = i + 1; r == ';' {
				start = len(code) - len(strings.TrimLeft(code[start:], " "))
			}
		}
	}
	return statements
}

func listNames(expression string) (names []string) {
	for _, match := range getSourcePatterns().name.FindAllStringSubmatch(expression, -1) {
		if match[1] != "" {
			names = append(names, match[1])
		}
	}
	return names
}
