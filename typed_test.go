package errand_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

type review struct {
	Title  string   `json:"title" minLength:"2"`
	Stars  int      `json:"stars" minimum:"1" maximum:"5"`
	Date   string   `json:"date,omitempty" format:"date"`
	Emails []string `json:"emails,omitempty" format:"email" maxItems:"1"`
}

func TestConstraintTags(t *testing.T) {
	schema, err := errand.SchemaFor[review]()
	if err != nil {
		t.Fatal(err)
	}
	for fields, isValid := range map[string]bool{
		`"title":"ok","stars":5,"date":"2024-02-29","emails":["a@example.com"]`: true,
		`"title":"x","stars":5`:                             false,
		`"title":"ok","stars":6`:                            false,
		`"title":"ok","stars":0`:                            false,
		`"title":"ok","stars":5,"date":"2023-02-29"`:        false,
		`"title":"ok","stars":5,"emails":["a"]`:             false,
		`"title":"ok","stars":5,"emails":["a@b.c","d@e.f"]`: false,
	} {
		if _, err := schema.Conform([]byte("{" + fields + "}")); (err == nil) != isValid {
			t.Errorf("%s: got %v", fields, err)
		}
	}
}

func TestInvalidConstraintTags(t *testing.T) {
	for _, derive := range []func() (*errand.Schema, error){
		errand.SchemaFor[struct {
			Field string `minimum:"1"`
		}],
		errand.SchemaFor[[]struct {
			Field int `maximum:"five"`
		}],
		errand.SchemaFor[struct {
			Field string `format:"phone"`
		}],
	} {
		if _, err := derive(); err == nil || !strings.Contains(err.Error(), "Field") {
			t.Errorf("got %v, expected an error that names the field", err)
		}
	}
}

func TestStreamAs(t *testing.T) {
	model := errand.ModelFunc(func(_ context.Context, request *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
		fragments := []string{`{"title":"Du`, `ne","stars":9`, `}`}
		if len(request.Messages) > 1 {
			fragments = []string{`{"title":"Dune",`, `"stars":5}`}
		}
		for _, fragment := range fragments {
			emit(errand.Delta{Text: fragment})
		}
		return &errand.Reply{Message: errand.Message{Text: strings.Join(fragments, "")}}, nil
	})
	var values []string
	for event, err := range errand.StreamAs[review](t.Context(), &errand.Agent{Model: model}, "task") {
		if err != nil {
			t.Fatal(err)
		}
		if event.Value != nil {
			values = append(values, fmt.Sprint(event.Type, " ", event.Value.Title, " ", event.Value.Stars))
		}
	}
	if expected := []string{"text Du 0", "text Dune 0", "text Dune 9", "text Dune 0", "text Dune 5", "end Dune 5"}; !slices.Equal(values, expected) {
		t.Errorf("got %q, expected %q", values, expected)
	}
}

func TestResumeKeepsSchema(t *testing.T) {
	const valid = `{"title":"Dune","stars":5}`
	outage := errors.New("outage")
	model := errandtest.Script(errandtest.Fail(outage), errandtest.Say("It is good."),
		errandtest.Say(`{"title":"Dune","stars":5,"date":"today"}`), errandtest.Say(valid), errandtest.Say("Plain."))
	runner := (&errand.Agent{Model: model}).In(errand.NewSession())
	if _, _, err := errand.RunAs[review](t.Context(), runner, "task"); !errors.Is(err, outage) {
		t.Fatal(err)
	}
	for range 2 {
		if result, err := runner.Resume(t.Context()); err != nil || result.Answer != valid {
			t.Errorf("got %q and %v", result.Answer, err)
		}
	}
	if result, err := runner.Run(t.Context(), "next"); err != nil || result.Answer != "Plain." {
		t.Errorf("the next task gave %q and %v", result.Answer, err)
	}
}

func ExampleStreamAs() {
	type Capital struct {
		City       string `json:"city" minLength:"1"`
		Population int    `json:"population" minimum:"0"`
	}
	agent := &errand.Agent{Model: errandtest.Script(errandtest.Say(`{"city": "Oslo", "population": 724290}`))}
	for event, err := range errand.StreamAs[Capital](context.Background(), agent, "The capital of Norway?") {
		if err == nil && event.Type == errand.EventEnd {
			fmt.Println(event.Value.City)
		}
	}
	// Output: Oslo
}
