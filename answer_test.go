package errand_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
)

type tripPlan struct {
	City  string    `json:"city" jsonschema:"where to"`
	Days  int       `json:"days"`
	By    string    `json:"by,omitempty" enum:"train,plane"`
	Start time.Time `json:"start,omitzero"`
	Stops []struct {
		Name  string `json:"name"`
		Stars *int   `json:"stars" enum:"1,2,3"`
	} `json:"stops,omitempty"`
}

func TestSchemaFromStruct(t *testing.T) {
	tool := errand.Func("book", "Book a trip.", func(context.Context, tripPlan) ([]string, error) { return nil, nil })
	assertEqual(t, tool.Signature(), `book(city: str, days: int, by: "train" | "plane" = None, start: str = None, `+
		`stops: list[{"name": str, "stars": 1 | 2 | 3}] = None) -> list[str]  # Book a trip. (city: where to)`)
	assertContains(t, string(tool.Parameters.JSON()), `"required":["city","days"]`, `"required":["name"]`)
}

func TestConformCoercion(t *testing.T) {
	schema, _ := errand.SchemaFor[tripPlan]()
	for given, expected := range map[string]string{
		`{"city":"a","days":9007199254740993}`:                          `{"city":"a","days":9007199254740993}`,
		`{"city":10115,"days":"3.0","by":"Train","stops":null}`:         `{"by":"train","city":"10115","days":3}`,
		`{"city":"a","days":1,"stops":"[{'name': 'b', 'stars': '2'}]"}`: `{"city":"a","days":1,"stops":[{"name":"b","stars":2}]}`,
		`{"city":"a","days":2.5}`:                                       "days must be integer, not 2.5",
		`{"city":"a","days":"1,000"}`:                                   `days must be integer, not "1,000"`,
		`{"city":null}`:                                                 "city must be string, not null; days is missing",
		`{"city":"a","days":1,"stops":[{}]}`:                            "stops[0].name is missing",
		`{"city":"a","days":1,"stops":[{"name":"b","stars":7}]}`:        "stars: enum: 7",
		`[]`: "the value must be object",
	} {
		got, err := schema.Conform(json.RawMessage(given))
		if err != nil {
			got = []byte(err.Error())
		}
		assertContains(t, string(got), expected)
	}
}

func TestSchemaDepthLimit(t *testing.T) {
	nested := func(depth int) []byte {
		return []byte(strings.Repeat(`{"title": "{[", "items": `, depth-1) + "{}" + strings.Repeat("}", depth-1))
	}
	_, err := errand.ParseSchema(nested(128))
	assertEqual(t, err, nil)
	_, err = errand.ParseSchema(nested(129))
	assertContains(t, fmt.Sprint(err), "nests over 128 deep")
}

func TestExternalSchemas(t *testing.T) {
	schema, err := errand.ParseSchema([]byte(`{"$schema": "https://json-schema.org/draft-07/schema", "properties": {
		"z": {"$ref": "#/$defs/node"}, "a": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 3}},
		"$defs": {"node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}, "n": {"type": "number"}}}}}`))
	assertEqual(t, err, nil)
	assertEqual(t, schema.Params()[0].Name, "z")
	assertEqual(t, schema.Params()[1], errand.Param{Name: "a", Type: "int", Default: "3"})
	got, err := schema.Conform([]byte(`{"a": "4", "z": {"next": {"n": "1.5"}}}`))
	assertEqual(t, string(got), `{"a":4,"z":{"next":{"n":1.5}}}`)
	assertEqual(t, err, nil)
	for _, bad := range []string{`{`, `{"type": 3}`, `{"$ref": "https://example.com/x"}`, `{"pattern": "("}`} {
		if _, err := errand.ParseSchema([]byte(bad)); err == nil {
			t.Errorf("%s passed as a schema", bad)
		}
	}
}

func TestTypedAnswerValidationErrors(t *testing.T) {
	for prefix, style := range map[string]errand.Style{"": errand.ToolCalling{}, "Final Answer: ": errand.ReAct{}} {
		model := script(
			say(prefix+"Oslo, three days."),
			say(prefix+`{"city": "Oslo"}`),
			say(prefix+`{"city": "Oslo", "days": 3, "start": "soon"}`),
			say(prefix+`{"city": "Oslo", "days": 30}`),
			say(prefix+"Here it is [1]:\n```json\n{city: 'Oslo', days: 3,}\n```"))
		agent := &errand.Agent{Model: model, Style: style, Tools: []errand.Tool{weather}, Check: func(_ context.Context, answer string) error {
			if answer == `{"city":"Oslo","days":30}` {
				return errors.New("too long a stay")
			}
			return nil
		}}
		answer, _, err := errand.RunAs[tripPlan](t.Context(), agent, "task")
		assertEqual(t, err, nil)
		assertEqual(t, answer.Days, 3)
		assertContains(t, joinLastRequest(model), "must be JSON", "days is missing", "soon", "too long a stay")
	}
}

func TestNonObjectTypedAnswers(t *testing.T) {
	number, _, _ := errand.RunAs[float64](t.Context(), &errand.Agent{Model: script(say("18808.2"))}, "task")
	assertEqual(t, number, 18808.2)
	text, _, _ := errand.RunAs[string](t.Context(), &errand.Agent{Model: script(say("see [1] and {}"))}, "task")
	assertEqual(t, text, "see [1] and {}")
	list, _, _ := errand.RunAs[[]int](t.Context(), &errand.Agent{Model: script(say("Either [1] or [2]."), say("It is [2, 3]."))}, "task")
	assertEqual(t, len(list), 2)
}

func TestTypedAnswerAfterPause(t *testing.T) {
	session := errand.NewSession()
	runner := (&errand.Agent{Model: script(call("do", textInput{"x"}), say("7")), Tools: []errand.Tool{new(callRecorder).newTool("do", errand.Write)}}).In(session)
	_, result, _ := errand.RunAs[int](t.Context(), runner, "task")
	assertEqual(t, session.Approve(t.Context(), result.Pending[0].Place, "ops"), nil)
	answer, _, err := errand.ResumeAs[int](t.Context(), runner)
	assertEqual(t, answer, 7)
	assertEqual(t, err, nil)
}
