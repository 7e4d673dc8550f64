package catalog

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestTable(t *testing.T) {
	_, body, _ := strings.Cut(table, "\n")
	for line := range strings.Lines(body) {
		name, data, _ := strings.Cut(line, "\t")
		var entry Entry
		if err := json.Unmarshal([]byte(data), &entry); err != nil {
			t.Fatal(name, err)
		}
		for _, rate := range entry.Rates {
			if rate.Price[0] <= 0 || rate.Price[1] <= 0 {
				t.Errorf("%s has the price %v", name, rate.Price)
			}
		}
	}
}

func TestPriceAt(t *testing.T) {
	monday := time.Date(2027, 1, 4, 2, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		name        string
		at          time.Time
		inputTokens int
		expected    float64
	}{
		{"openai/gpt-6.2-sol", monday, 272_000, 2},
		{"openai/gpt-6.2-sol", monday, 272_001, 4},
		{"dashscope/qwen3.7-plus", monday, 0, 0.4},
		{"dashscope/qwen3.7-plus", monday, 300_000, 1.2},
		{"deepseek/deepseek-flash", monday, 0, 0.3},
		{"deepseek/deepseek-flash", monday.Add(20 * time.Hour), 0, 0.15},
		{"deepseek/deepseek-flash", monday.AddDate(0, 0, -1), 0, 0.15},
	} {
		if price := Lookup(c.name).PriceAt(c.at, c.inputTokens); price == nil || price.Input != c.expected {
			t.Errorf("%+v: got %+v", c, price)
		}
	}
	if price := Lookup("openai/gpt-6.2").PriceAt(monday, 0); price != nil {
		t.Errorf("got %+v for the prefix of a name", price)
	}
}
