package lenientjson

import (
	"encoding/json"
	"strings"
	"testing"
)

var validInputs = map[string]string{
	`{'a': True, b: None, "c": (1, 2,),}`:          `{"a":true,"b":null,"c":[1,2]}`,
	"{// why\n n: +.5, /* more */ m: 2., # x\n}":   `{"n":0.5,"m":2}`,
	"{\"text\": \"two\nlines\", 're': '\\d\\''}":   `{"text":"two\nlines","re":"\\d'"}`,
	`{"城市"："\u6b66\u6c49"，"face": "\ud83d\ude00"}`: `{"城市":"武汉","face":"😀"}`,
	`["""a "b" c""", "", 12345678901234567890]`:    `["a \"b\" c","",12345678901234567890]`,
}

func TestParse(t *testing.T) {
	for text, expected := range validInputs {
		if got, err := Parse(text); string(got) != expected {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
	for _, text := range []string{``, `{"a": "1200 * 3`, `{"a": 1`, `{"a": 1 + 2}`, `[1 2]`, `{"a": Oslo}`, `007`, `1 // 2`, `{} {}`, strings.Repeat("[", 1e6)} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%.20s passed as %s", text, got)
		}
	}
}

func TestArguments(t *testing.T) {
	for text, expected := range map[string]string{
		`("Oslo", unit='celsius') and more`: `{"city":"Oslo","unit":"celsius"}`,
		`({"city": "Oslo"})`:                `{"city":"Oslo"}`,
		`({"other": 1})`:                    `{"city":{"other":1}}`,
		`()`:                                `{}`,
		`(1, 2, 3)`:                         ``,
		`(city=open("x"))`:                  ``,
	} {
		if got, _, _ := Arguments(text, []string{"city", "unit"}); string(got) != expected {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range validInputs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, err := Parse(text)
		if err == nil && !json.Valid(value) {
			t.Fatalf("%q gave invalid %q", text, value)
		}
		if _, strict := Decode([]byte(text)); strict == nil && strings.Count(text, "[")+strings.Count(text, "{") < maxDepth && !Equal(value, []byte(text)) {
			t.Fatalf("strict %q gave %q, %v", text, value, err)
		}
		if object, _, err := Arguments("("+text+")", []string{"a"}); err == nil && !json.Valid(object) {
			t.Fatalf("%q gave invalid arguments %q", text, object)
		}
		for _, value := range Values(text) {
			if !json.Valid(value) {
				t.Fatalf("%q holds invalid %q", text, value)
			}
		}
	})
}
