package python

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/replyparser"
	"github.com/errand/errand/internal/schema"
	"github.com/errand/errand/internal/smallmodel"
)

// functions are an agent's tools by their Python names.
type functions struct {
	byName map[string]*errand.Tool
	listed []*errand.Tool // those that the prompt shows
	// hasFinalAnswer is set in the code style, and not for python_interpreter.
	hasFinalAnswer bool
	smallModel     *smallmodel.CodePrompt // nil outside small-model mode
}

// A definition is what the guest needs to create a tool's function.
type definition struct {
	Name   string   `json:"name"`
	Params []string `json:"params"`
	Doc    string   `json:"doc"`
	// ScalarFirst reports that the first parameter cannot be a dict.
	ScalarFirst bool `json:"scalarFirst"`
}

// source is the arguments of a block.
type source struct {
	Code string `json:"code"`
}

// getSourceTool returns a tool with the schema of a block, which is derived once.
var getSourceTool = sync.OnceValue(func() errand.Tool {
	return errand.Func("", "", func(context.Context, source) (errand.Output, error) { return errand.Output{}, nil })
})

// lookUpCodeTool is a [replyparser.Tools] with only the tool python.
func lookUpCodeTool(name string) (parameters *schema.Schema, known bool) {
	return (*schema.Schema)(getSourceTool().Parameters), name == codeTool
}

func newFunctions(tools []errand.Tool, listedCount int) (*functions, error) {
	f := &functions{byName: make(map[string]*errand.Tool, len(tools)), hasFinalAnswer: true}
	for i := range tools {
		tool, name := &tools[i], pythonName(tools[i].Name)
		if tool.Kind == errand.KindCode {
			continue // the model has Python already
		}
		if other := f.byName[name]; other != nil {
			return nil, fmt.Errorf("the tools %s and %s are both %s in Python: rename one", other.Name, tool.Name, name)
		}
		if name == "final_answer" {
			return nil, errors.New("the name final_answer is taken in Python: rename the tool")
		}
		if f.byName[name] = tool; i < listedCount {
			f.listed = append(f.listed, tool)
		}
	}
	return f, nil
}

// formatSignature returns the tool's signature with Python names.
func formatSignature(tool *errand.Tool) string {
	line := pythonName(tool.Name) + strings.TrimPrefix(tool.Signature(), tool.Name)
	for _, p := range tool.Parameters.Params() {
		if name := pythonName(p.Name); name != p.Name {
			line = strings.NewReplacer("("+p.Name+": ", "("+name+": ", " "+p.Name+": ", " "+name+": ").Replace(line)
		}
	}
	return line
}

// pythonName converts a name to a Python identifier: each character that is not allowed becomes an underscore.
func pythonName(name string) string {
	name = strings.Map(func(r rune) rune {
		if lenientjson.IsWordRune(r) {
			return r
		}
		return '_'
	}, name)
	if replyparser.IsPythonKeyword(name) {
		return name + "_"
	}
	if name == "" || unicode.IsDigit(rune(name[0])) {
		return "_" + name
	}
	return name
}

// lookUpParameters is a [replyparser.Tools].
func (f *functions) lookUpParameters(name string) (parameters *schema.Schema, known bool) {
	if tool := f.byName[name]; tool != nil {
		return (*schema.Schema)(tool.Parameters), true
	}
	return nil, false
}

func (f *functions) listDefinitions() []definition {
	definitions := []definition{}
	for name, tool := range f.byName {
		d := definition{Name: name, Params: []string{}, Doc: formatSignature(tool)}
		for i, p := range tool.Parameters.Params() {
			d.Params = append(d.Params, p.Name)
			d.ScalarFirst = d.ScalarFirst || i == 0 && slices.Contains([]string{"str", "int", "float", "bool"}, p.Type)
		}
		definitions = append(definitions, d)
	}
	return definitions
}
