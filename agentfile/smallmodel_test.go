package agentfile

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/errand/errand"
)

func TestSmallModelSpellings(t *testing.T) {
	for text, expected := range map[string]errand.SmallModelMode{
		"": "", "auto": errand.SmallModelAuto, "on": errand.SmallModelOn, "'on'": errand.SmallModelOn, "True": errand.SmallModelOn,
		"off": errand.SmallModelOff, "false": errand.SmallModelOff, "no": errand.SmallModelOff, "${MODE:-off}": errand.SmallModelOff,
	} {
		options := optionsCallingTool("", "")
		built := must(buildFromYAML(t, t.TempDir(), "action_type: tool_calling\nsmall_model: "+text, options))
		var logged Spec
		if err := json.Unmarshal(must(json.Marshal(built.Spec)), &logged); err != nil {
			t.Fatal(err)
		}
		options.Getenv = newGetenv(nil)
		resumed := must(Build(t.Context(), &logged, options))
		if built.Agent.SmallModel != expected || resumed.Agent.SmallModel != expected {
			t.Errorf("small_model: %s: got %q, and %q from the log; expected %q", text, built.Agent.SmallModel, resumed.Agent.SmallModel, expected)
		}
	}
	_, err := parse([]byte("small_model: maybe"))
	assertErrorContains(t, err, `line 1: small_model cannot be "maybe"`)
}

type describedModel struct{ errand.Model }

func (describedModel) Describe(context.Context) (errand.ModelInfo, error) {
	return errand.ModelInfo{ParameterCount: 7}, nil
}

func TestWrapModelForwardsDescriber(t *testing.T) {
	options := optionsCallingTool("", "")
	options.Model = describedModel{options.Model}
	options.WrapModel = func(inner errand.Model) errand.Model { return errand.ModelFunc(inner.Generate) }
	describer, ok := must(buildFromYAML(t, t.TempDir(), "action_type: tool_calling", options)).Agent.Model.(errand.Describer)
	if !ok || must(describer.Describe(t.Context())).ParameterCount != 7 {
		t.Error("the wrapped model does not forward Describe")
	}
}
