package partialjson

import (
	"encoding/json"
	"testing"
)

func TestComplete(t *testing.T) {
	for prefix, expected := range map[string]string{
		`Here:`:                 ``,
		"```json\n{":            `{}`,
		`{"na`:                  `{}`,
		`{"name":`:              `{}`,
		`{"name": "Os`:          `{"name": "Os"}`,
		`{"name":"a\ud83d\ude`:  `{"name":"a"}`,
		`{"a":[1,23`:            `{"a":[1]}`,
		`{"a":[1,23,`:           `{"a":[1,23]}`,
		`[{"a":"b"},{"c":tr`:    `[{"a":"b"},{}]`,
		`{"a":"b"} and {"c":1}`: `{"a":"b"}`,
	} {
		if actual := string(Complete(prefix)); actual != expected {
			t.Errorf("%s: got %s, expected %s", prefix, actual, expected)
		}
	}
}

func FuzzComplete(f *testing.F) {
	f.Add(`{"a":[1.5e3,"字\u5b57\"",{"b":null}],"c":true}`)
	f.Fuzz(func(t *testing.T, text string) {
		for length := range min(len(text), 200) + 1 {
			if completed := Complete(text[:length]); completed != nil && !json.Valid(completed) {
				t.Errorf("%q gave %q", text[:length], completed)
			}
		}
	})
}
