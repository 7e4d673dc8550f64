package space

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/toolname"
	"github.com/errand/errand/internal/workspacefs"
)

// An endpoint is one function of an app, as its API describes it.
type endpoint struct {
	Description         any // text, or false
	Parameters, Returns []*field

	app        *app
	name       string
	dependency `json:"-"`
}

// A field is a parameter or an output.
type field struct {
	Name       string          `json:"parameter_name"`
	HasDefault bool            `json:"parameter_has_default"`
	Default    json.RawMessage `json:"parameter_default"`
	Label      any
	Type       any

	schema *simpleSchema
}

// label returns the field's UI label, or an empty string if Gradio generated it.
func (f *field) label() string {
	label, _ := f.Label.(string)
	if stem := strings.TrimRight(label, "0123456789"); stem == "parameter_" || stem == "value_" {
		return ""
	}
	return fmt.Sprintf("%.200s", label)
}

func (e *endpoint) buildTool(name string) (errand.Tool, error) {
	if slices.Contains(e.Parameters, nil) || slices.Contains(e.Returns, nil) {
		return errand.Tool{}, fmt.Errorf("the API description of endpoint %s has a null parameter or output", e.name)
	}
	for _, f := range slices.Concat(e.Parameters, e.Returns) {
		f.schema = simplifySchema(f.Type)
	}
	parameters, err := e.buildSchema()
	if err != nil {
		return errand.Tool{}, fmt.Errorf("endpoint %s: %w", e.name, err)
	}
	return errand.Tool{
		Name: toolname.Safe(name), Description: e.describe(), Parameters: parameters, Run: e.run,
		Level: errand.Compute, Idempotent: new(false), Timeout: callTimeout, ConfirmIf: e.approvalReason,
	}, nil
}

// approvalReason is the workspace's reason to require approval for saving files, if the endpoint returns any.
func (e *endpoint) approvalReason(ctx context.Context, _ json.RawMessage) string {
	if !slices.ContainsFunc(e.Returns, func(f *field) bool { return f.schema.hasFiles() }) {
		return ""
	}
	return workspacefs.From(e.app.Workspace).FindApprovalReason(ctx, outputDirectory+"/file")
}

func (e *endpoint) describe() string {
	text, _ := e.Description.(string)
	if text == "" {
		text = "Run " + e.name + " of the " + e.app.ref.String()
	}
	var outputs []string
	for _, f := range e.Returns {
		kind := cmp.Or(f.schema.Type, "value")
		if f.schema.hasFiles() {
			kind = "path of saved file"
		}
		outputs = append(outputs, strings.TrimSpace(f.label()+" ("+kind+")"))
	}
	text = strings.TrimRight(fmt.Sprintf("%.500s", text), ". \n") + "."
	if len(outputs) > 1 {
		return text + " Returns a list: " + strings.Join(outputs, ", ")
	}
	return text + " Returns: " + cmp.Or(strings.Join(outputs, ""), "nothing")
}

// buildSchema is written out by hand because a map would lose the order, on which positional arguments in Python depend.
func (e *endpoint) buildSchema() (*errand.Schema, error) {
	var properties []string
	required := []string{}
	for i, p := range e.Parameters {
		p.Name = cmp.Or(p.Name, "param_"+strconv.Itoa(i))
		property := *p.schema
		if label := p.label(); !strings.EqualFold(label, strings.ReplaceAll(p.Name, "_", " ")) && label != p.Name {
			property.Description = strings.Trim(label+", "+property.Description, ", ")
		}
		if !p.HasDefault {
			required = append(required, p.Name)
		} else if len(p.Default) < 200 && !property.hasFiles() {
			property.Default = p.Default
		}
		entry, err := lenientjson.Marshal(map[string]simpleSchema{p.Name: property})
		if err != nil {
			return nil, err
		}
		properties = append(properties, string(entry[1:len(entry)-1]))
	}
	names, _ := lenientjson.Marshal(required)
	return errand.ParseSchema(fmt.Appendf(nil, `{"type":"object","properties":{%s},"required":%s,"additionalProperties":false}`, strings.Join(properties, ","), names))
}

func (e *endpoint) run(ctx context.Context, args json.RawMessage) (any, error) {
	if e.app.ref.id != "" { // it may have gone to sleep since
		if _, err := e.app.wake(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", e.app.ref, err)
		}
	}
	files := &fileTransfer{app: e.app, access: workspacefs.From(e.app.Workspace).NewAccess(), approved: e.approvalReason(ctx, args) != ""}
	data, err := e.buildInputs(ctx, args, files)
	if err != nil {
		return nil, err
	}
	results, err := e.app.submit(ctx, *e.ID, data)
	if err != nil {
		return nil, err
	}
	outputs := []any{}
	for i, result := range results {
		if i < len(e.Outputs) && e.app.isHiddenComponent(e.Outputs[i]) {
			continue
		}
		value, _ := lenientjson.Decode(result) // it is a part of valid JSON
		outputs = append(outputs, files.saveAll(ctx, unwrapUpdate(value)))
	}
	if files.downloaded > 0 {
		if err := files.access.Settle(ctx); err != nil {
			return nil, err
		}
	}
	if len(outputs) == 1 {
		return outputs[0], nil
	}
	return outputs, nil
}

// buildInputs orders the arguments by position, with their files uploaded.
func (e *endpoint) buildInputs(ctx context.Context, args json.RawMessage, files *fileTransfer) ([]any, error) {
	decoded, err := lenientjson.Decode(args)
	if err != nil {
		return nil, err
	}
	named, _ := decoded.(map[string]any)
	data := []any{}
	for _, p := range e.Parameters {
		for len(data) < len(e.Inputs) && e.app.isHiddenComponent(e.Inputs[len(data)]) {
			data = append(data, nil)
		}
		value, given := named[p.Name]
		if !given {
			value = p.Default
		} else if value, err = p.schema.replaceFiles(value, func(name string) (any, error) { return files.upload(ctx, name) }); err != nil {
			return nil, fmt.Errorf("%s: %w", p.Name, err)
		}
		data = append(data, value)
	}
	return append(data, make([]any, max(len(e.Inputs)-len(data), 0))...), nil
}

// unwrapUpdate extracts the value from a component update.
func unwrapUpdate(output any) any {
	update, _ := output.(map[string]any)
	if update["__type__"] != "update" {
		return output
	}
	if value, ok := update["value"]; ok || len(update) == 1 {
		return value
	}
	delete(update, "__type__")
	return update
}
