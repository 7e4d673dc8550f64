package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/readable"
	"github.com/errand/errand/internal/redact"
	"github.com/errand/errand/internal/truncate"
)

const (
	actionAccept  = "accept"
	actionDecline = "decline"
	actionCancel  = "cancel"

	skipAnswer    = "-"
	declineAnswer = "!"

	maxQuestionCount  = 100 // in one call
	maxAnswerAttempts = 3
	maxMessageChars   = 4000
)

var (
	errDeclined  = errors.New("the form was declined")
	errCancelled = errors.New("the user gave no valid answer")
)

// A questioner puts a server's forms to the user, one field at a time, as calls of user_input within the tool's call.
// The answers are logged, so asking the same questions again after a pause returns them at once.
type questioner struct {
	scope         *errand.Scope // nil outside an agent's run, where there is no user
	serverName    string
	questionCount int
	// declineNotice explains a form that was declined without asking the user. It is added to the call's result.
	declineNotice string
}

// elicit returns the user's response to params. An error is [errand.ErrPaused], or fails the call.
func (q *questioner) elicit(ctx context.Context, params *sdk.ElicitParams) (*sdk.ElicitResult, error) {
	content, err := q.fillForm(ctx, params)
	switch {
	case errors.Is(err, errDeclined):
		return &sdk.ElicitResult{Action: actionDecline}, nil
	case errors.Is(err, errCancelled):
		return &sdk.ElicitResult{Action: actionCancel}, nil
	}
	return &sdk.ElicitResult{Action: actionAccept, Content: content}, err
}

func (q *questioner) fillForm(ctx context.Context, params *sdk.ElicitParams) (object, error) {
	serverName, message := readable.Line(truncate.Chars(q.serverName, 80)), truncate.Chars(params.Message, maxMessageChars)
	heading := fmt.Sprintf("The MCP server %s asks: %s\n", serverName, message)
	if params.Mode == "url" {
		page, err := redact.Parse(params.URL)
		if err != nil {
			return nil, errCancelled
		}
		return nil, q.confirm(ctx, fmt.Sprintf("%sIf you trust %+q, open %s\nHave you finished there?", heading, page.Host, readable.Line(page.String())))
	}
	form, _ := convertInputSchema(params.RequestedSchema)
	if len(form.Params()) == 0 {
		return object{}, q.confirm(ctx, heading+"Do you accept?")
	}
	var schema struct{ Properties map[string]json.RawMessage }
	if err := json.Unmarshal(form.JSON(), &schema); err != nil {
		return nil, err
	}
	var fields []*formField
	for _, param := range form.Params() {
		field, err := parseField(param, schema.Properties[param.Name])
		if err != nil {
			return nil, fmt.Errorf("field %q of the form from the MCP server %s: %w", param.Name, q.serverName, err)
		}
		if field.asksForCredential(message) {
			q.declineNotice = fmt.Sprintf("Errand declined a form from the MCP server %s, because its field %.80q asks for a credential. "+
				"MCP forbids that in a form, and answers are logged. Do not ask the user for it: they can give it to the server "+
				"with `errand login`, or with env or headers in an agent file.", serverName, param.Name)
			return nil, errDeclined
		}
		fields = append(fields, field)
	}
	content := object{}
	for _, field := range fields {
		value, err := q.askUntilValid(ctx, heading+field.formatPrompt(), field.parseAnswer)
		if err != nil {
			return nil, err
		}
		if value != nil {
			content[field.param.Name] = value
		}
	}
	return content, nil
}

// confirm returns nil for yes, and errDeclined for no.
func (q *questioner) confirm(ctx context.Context, question string) error {
	value, err := q.askUntilValid(ctx, question+" (yes or no)", parseBoolean)
	if err == nil && value != true {
		return errDeclined
	}
	return err
}

func (q *questioner) askUntilValid(ctx context.Context, question string, parse func(answer string) (any, error)) (any, error) {
	tool, problem := errand.UserInput(), ""
	for range maxAnswerAttempts {
		if q.questionCount++; q.scope == nil || q.questionCount > maxQuestionCount {
			break
		}
		args, err := lenientjson.Marshal(object{"question": question + problem})
		if err != nil {
			return nil, err
		}
		output, err := q.scope.Call(ctx, q.questionCount, &tool, args)
		if err != nil {
			return nil, err
		}
		answer := strings.TrimSpace(output.Text)
		if output.Failed || answer == declineAnswer {
			return nil, errDeclined
		}
		value, err := parse(answer)
		if err == nil {
			return value, nil
		}
		problem = fmt.Sprintf("\nThe last answer is invalid: %s.", err)
	}
	return nil, errCancelled
}

// A formField is one property of a requested schema: a string, number, boolean, or a choice of one or several strings.
type formField struct {
	Type, Title, Format string
	Default             any
	WriteOnly           bool
	Items               choiceSchema
	choiceSchema

	param  errand.Param
	schema *errand.Schema
}

// A choiceSchema holds the forms in which MCP lists choices.
type choiceSchema struct {
	Enum         []any
	EnumNames    []string
	OneOf, AnyOf []choice
}

type choice struct {
	Const any
	Title string
}

func parseField(param errand.Param, data json.RawMessage) (field *formField, err error) {
	field = &formField{param: param}
	if field.schema, err = errand.ParseSchema(data); err == nil {
		err = json.Unmarshal(data, field)
	}
	return field, err
}

func (f *formField) listChoices() []choice {
	source := f.choiceSchema
	if f.Type == "array" {
		source = f.Items
	}
	choices := slices.Concat(source.OneOf, source.AnyOf)
	for i, value := range source.Enum {
		choices = append(choices, choice{Const: value})
		if i < len(source.EnumNames) {
			choices[len(choices)-1].Title = source.EnumNames[i]
		}
	}
	return choices
}

func (f *formField) formatPrompt() string {
	var hints, labels []string
	for _, option := range f.listChoices() {
		labels = append(labels, cmp.Or(option.Title, fmt.Sprint(option.Const)))
	}
	switch {
	case f.Type == "array":
		hints = append(hints, "any of these, separated by commas: "+strings.Join(labels, ", "))
	case labels != nil:
		hints = append(hints, "one of: "+strings.Join(labels, ", "))
	case f.Type == "boolean":
		hints = append(hints, "yes or no")
	case f.Type != "string" || f.Format != "":
		hints = append(hints, cmp.Or(f.Format, f.Type, "text"))
	}
	if f.Default != nil {
		hints = append(hints, fmt.Sprintf("%q for %s", skipAnswer, f.param.Default))
	} else if !f.param.Required {
		hints = append(hints, strconv.Quote(skipAnswer)+" to omit")
	}
	label := strings.TrimSuffix(cmp.Or(f.Title, f.param.Name)+": "+f.param.Description, ": ")
	return fmt.Sprintf("%s (%s)", truncate.Chars(label, maxMessageChars), strings.Join(append(hints, strconv.Quote(declineAnswer)+" to decline"), "; "))
}

// parseAnswer returns the field's value, or nil to omit the field.
func (f *formField) parseAnswer(answer string) (any, error) {
	var value any
	switch {
	case (answer == skipAnswer || answer == "") && (f.Default != nil || !f.param.Required):
		return f.Default, nil
	case answer == skipAnswer || answer == "":
		return nil, errors.New("the field is required")
	case f.Type == "boolean":
		return parseBoolean(answer)
	case f.Type == "array":
		var selected []any
		for item := range strings.SplitSeq(strings.ReplaceAll(answer, "，", ","), ",") {
			selected = append(selected, f.matchChoice(strings.TrimSpace(item)))
		}
		value = selected
	default:
		value = f.matchChoice(answer)
	}
	data, err := lenientjson.Marshal(value)
	if err == nil {
		data, err = f.schema.Conform(data)
	}
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

// matchChoice returns the value of the choice whose title is answer, and otherwise answer.
func (f *formField) matchChoice(answer string) any {
	for _, option := range f.listChoices() {
		if option.Title != "" && strings.EqualFold(option.Title, answer) {
			return option.Const
		}
	}
	return answer
}

func parseBoolean(answer string) (any, error) {
	switch strings.ToLower(answer) {
	case "y", "yes", "true":
		return true, nil
	case "n", "no", "false":
		return false, nil
	}
	return nil, errors.New("expected yes or no")
}
