package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/errand/errand/bench/internal/work"
)

func TestCheckCompletion(t *testing.T) {
	first := work.Task(0)
	second := first + work.Lookup(formatKey(0))
	third := second + work.Lookup(formatKey(1))
	for expectedError, requests := range map[string][]string{
		"":                         {first, second, third},
		"asked for 2 replies":      {first, second},
		"lacks a result after 1":   {first, first + work.Lookup("other")},
		"lacks a result after 2":   {first, second, first + work.Lookup(formatKey(1))},
		"went on after its answer": {first, second, third, third},
	} {
		s := &scriptedServer{workload: workload{job: work.Job{Runs: 1, Steps: 2}}, replies: map[int]int{}}
		for _, body := range requests {
			s.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
		}
		if err := s.checkCompletion(); (err == nil) != (expectedError == "") || err != nil && !strings.Contains(err.Error(), expectedError) {
			t.Errorf("expected %q, got %v", expectedError, err)
		}
	}
}
