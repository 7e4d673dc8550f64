package main

import (
	"cmp"
	"fmt"
	"log"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/model"
	"github.com/errand/errand/model/internal/catalog"
)

// A record is one of LiteLLM's models, or an object within it.
type record map[string]any

func getField[T any](r record, key string) T {
	value, _ := r[key].(T)
	return value
}

// listField returns the items of a list, or a single value as a list.
func listField[T any](r record, key string) (items []T) {
	values, isList := r[key].([]any)
	if !isList {
		values = []any{r[key]}
	}
	for _, value := range values {
		if item, ok := value.(T); ok {
			items = append(items, item)
		}
	}
	return items
}

// convertRecords keeps the chat models of the hosted providers that package model knows.
func convertRecords(records map[string]record, now time.Time) map[string]catalog.Entry {
	entries := map[string]catalog.Entry{}
	for key, r := range records {
		provider, mode := getField[string](r, "litellm_provider"), getField[string](r, "mode")
		if !model.ProviderOf(provider+"/x").NeedsKey || mode != "chat" && mode != "responses" {
			continue
		}
		name := provider + "/" + strings.TrimPrefix(key, provider+"/")
		if key != name && records[name] != nil {
			continue // the record with the prefix takes precedence
		}
		modalities := listField[string](r, "supported_modalities")
		entry := catalog.Entry{
			Tools:        getField[bool](r, "supports_function_calling"),
			AnswerSchema: getField[bool](r, "supports_response_schema"),
			NoImages:     r["supports_vision"] == false || r["supports_vision"] == nil && modalities != nil && !slices.Contains(modalities, "image"),
			Rates:        convertRates(r, now),
		}
		if entry.Tools { // many other records have a placeholder as their window
			entry.ContextWindow = int(getField[float64](r, "max_input_tokens"))
		}
		if entry.Tools || entry.Rates != nil {
			entries[name] = entry
		}
	}
	return entries
}

// convertRates returns nil for a price of zero, which LiteLLM also gives to unknown ones, and for a separate price of reasoning.
func convertRates(r record, now time.Time) (rates []catalog.Rate) {
	for _, change := range listField[map[string]any](r, "scheduled_pricing") {
		if at, err := time.Parse(time.RFC3339, getField[string](change, "effective_at")); err == nil && at.Before(now) {
			maps.Copy(r, change)
		}
	}
	hasReasoningPrice := false
	addRate := func(source record, suffix string, rate catalog.Rate) {
		for i, key := range []string{"input_cost_per_token", "output_cost_per_token", "cache_read_input_token_cost", "cache_creation_input_token_cost"} {
			rate.Price[i] = math.Round(getField[float64](source, key+suffix)*1e12) / 1e6
		}
		reasoning, ok := source["output_cost_per_reasoning_token"]
		hasReasoningPrice = hasReasoningPrice || ok && reasoning != source["output_cost_per_token"]
		rates = append(rates, rate)
	}
	tiers := listField[map[string]any](r, "tiered_pricing")
	for _, tier := range tiers {
		addRate(tier, "", catalog.Rate{AboveTokens: int(listField[float64](tier, "range")[0])})
	}
	if tiers == nil {
		addRate(r, "", catalog.Rate{})
	}
	for key := range r {
		var thousands int
		if _, err := fmt.Sscanf(key, "input_cost_per_token_above_%dk_tokens\n", &thousands); err == nil {
			addRate(r, strings.TrimPrefix(key, "input_cost_per_token"), catalog.Rate{AboveTokens: thousands * 1000})
		}
	}
	if offPeak := getField[map[string]any](r, "off_peak_pricing"); offPeak != nil {
		addRate(offPeak, "", catalog.Rate{Periods: convertPeriods(offPeak)})
	}
	if hasReasoningPrice || slices.ContainsFunc(rates, func(rate catalog.Rate) bool { return rate.Price[0] == 0 || rate.Price[1] == 0 }) {
		return nil
	}
	slices.SortStableFunc(rates, func(a, b catalog.Rate) int { return cmp.Compare(a.AboveTokens, b.AboveTokens) })
	return rates
}

func convertPeriods(offPeak record) (periods []catalog.Period) {
	for _, window := range append(listField[map[string]any](offPeak, "windows"), offPeak) {
		var weekdays []time.Weekday
		for _, isoDay := range listField[float64](window, "weekdays") {
			weekdays = append(weekdays, time.Weekday(int(isoDay)%7))
		}
		for _, hours := range listField[string](window, "hours_utc") {
			var startHour, startMinute, endHour, endMinute int
			if _, err := fmt.Sscanf(hours, "%d:%d-%d:%d", &startHour, &startMinute, &endHour, &endMinute); err != nil {
				log.Panicf("hours_utc %q: %v", hours, err)
			}
			periods = append(periods, catalog.Period{Weekdays: weekdays, StartMinute: startHour*60 + startMinute, EndMinute: endHour*60 + endMinute})
		}
	}
	return periods
}
