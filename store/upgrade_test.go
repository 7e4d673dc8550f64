package store

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/errand/errand"
)

func TestUpgradeEvent(t *testing.T) {
	type derived struct {
		origin  errand.Origin
		kind    errand.ToolKind
		code    errand.ErrorCode
		private bool
	}
	failed := func(text string) string {
		return `{"type":"finished","place":"1.1","call":{"name":"send"},"output":{"failed":true,"text":"` + text + `"}}`
	}
	withCode := func(code errand.ErrorCode) derived { return derived{origin: errand.OriginModel, code: code} }
	for stored, expected := range map[string]derived{
		`{"type":"started","place":"1.1","call":{"name":"python"}}`:                               {origin: errand.OriginModel, kind: errand.KindCode},
		`{"type":"approval","place":"1.1/2","call":{"name":"edit_file"}}`:                         {origin: errand.OriginCode, kind: errand.KindFile},
		`{"type":"started","place":"1.1/2/3.1","call":{"name":"web_search"}}`:                     {origin: errand.OriginModel, kind: errand.KindWeb},
		`{"type":"started","place":"1.1","origin":"model","call":{"name":"python"}}`:              {origin: errand.OriginModel},
		`{"type":"finished","place":"1.1","call":{"name":"send"},"output":{"text":"Not run: x"}}`: withCode(""),

		failed("Not run: the approver refused this call. No."):            withCode(errand.CodeDenied),
		failed("send is not permitted."):                                  withCode(errand.CodeDenied),
		failed("Not run: the rate limit of send is 1/h."):                 withCode(errand.CodeRateLimited),
		failed("Not run: the run was cancelled."):                         withCode(errand.CodeNotExecuted),
		failed("Interrupted: the run was cancelled."):                     withCode(errand.CodeOutcomeUnknown),
		failed("The outcome of this call is unknown: the run was cut"):    withCode(errand.CodeOutcomeUnknown),
		failed("There is no tool named send."):                            withCode(errand.CodeUnknownTool),
		failed("Wrong arguments: to is missing."):                         withCode(errand.CodeInvalidArguments),
		failed("The arguments are not one whole JSON object: {"):          withCode(errand.CodeInvalidArguments),
		failed("send timed out after 5m0s."):                              withCode(errand.CodeTimeout),
		failed("send stopped early (limit reached). Its best answer so "): withCode(errand.CodeStoppedEarly),
		failed("dial: timed out after 1s"):                                withCode(errand.CodeToolFailed),

		`{"type":"reply","error":"Your last reply hit the length limit."}`: {code: errand.CodeTruncatedReply},
		`{"type":"reply","error":"Your last reply was empty."}`:            {code: errand.CodeInvalidReply},
		`{"type":"reply","error":"x","error_code":"truncated_reply"}`:      {code: errand.CodeTruncatedReply},
		`{"type":"reply","text":"Done."}`:                                  {},
		`{"type":"upload"}`:                                                {private: true},
		`{"type":"task","message":{"images":[{"data":"AA=="}]}}`:           {private: true},
		`{"type":"task","message":{"text":"Go."}}`:                         {},
		`{"type":"settings","data":{"private":true}}`:                      {private: true},
		`{"type":"settings","data":{}}`:                                    {},
	} {
		var event errand.Event
		if err := json.Unmarshal([]byte(stored), &event); err != nil {
			t.Fatal(stored, err)
		}
		upgradeEvent(&event)
		if actual := (derived{event.Origin, event.Kind, event.ErrorCode, event.Private}); actual != expected {
			t.Errorf("%s: got %+v, expected %+v", stored, actual, expected)
		}
		again := event
		if upgradeEvent(&again); !reflect.DeepEqual(again, event) {
			t.Errorf("%s: a second upgrade gave %+v", stored, again)
		}
	}
}
