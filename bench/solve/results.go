package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/errand/errand/bench/internal/report"
)

// A result holds no text of the task or of the model.
type result struct {
	ID      string `json:"id"`
	Key     string `json:"key"`
	Version string `json:"version"`
	Solved  bool   `json:"solved"`
	Status  string `json:"status"`
	cost
}

// A resultFile holds one contestant's results on one task set.
type resultFile struct {
	path    string
	results []result
}

func openResultFile(path string) (*resultFile, error) {
	s := &resultFile{path: path}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &s.results)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func (s *resultFile) find(t task) (result, bool) {
	if i := slices.IndexFunc(s.results, func(r result) bool { return r.Key == t.key }); i >= 0 {
		return s.results[i], true
	}
	return result{}, false
}

func (s *resultFile) add(t task, r result) error {
	r.ID, r.Key, r.Seconds = t.ID, t.key, math.Round(r.Seconds*100)/100
	s.results = append(slices.DeleteFunc(s.results, func(old result) bool { return old.ID == t.ID }), r)
	data, err := json.Marshal(s.results)
	if err != nil {
		return err
	}
	data = append(bytes.ReplaceAll(data, []byte("},{"), []byte("},\n {")), '\n')
	tempPath := s.path + ".new"
	if err := errors.Join(os.MkdirAll(filepath.Dir(s.path), 0o777), os.WriteFile(tempPath, data, 0o666)); err != nil {
		return err
	}
	return os.Rename(tempPath, s.path)
}

// A score sums up a contestant that has done every task.
type score struct {
	name, version                string
	solved, tokens, seconds      float64 // in all, a task, and a solved task; seconds is zero if some task ran in parallel
	unverified, unverifiedSolved int
	byKind                       map[string]int
}

func (s *resultFile) score(name string, tasks []task) (score, bool) {
	total := score{name: name, byKind: map[string]int{}}
	isTimed := true
	for i, t := range tasks {
		r, found := s.find(t)
		if !found || i > 0 && r.Version != total.version {
			return total, false
		}
		isTimed = isTimed && r.Seconds > 0
		if r.Status == "unverified" {
			if total.unverified++; r.Solved {
				total.unverifiedSolved++
			}
		}
		if r.Solved {
			total.solved++
			total.byKind[t.Kind]++
		}
		total.version, total.tokens, total.seconds = r.Version, total.tokens+float64(r.tokens()), total.seconds+r.Seconds
	}
	total.tokens /= float64(len(tasks))
	if total.seconds /= total.solved; !isTimed {
		total.seconds = 0
	}
	return total, true
}

// targets are the minimum ratios of Errand's lead over the best peer.
type targets struct{ solved, tokens float64 }

func getTargets(set string) targets {
	if isDABench(set) {
		return targets{solved: 1, tokens: 3}
	}
	return targets{solved: 2, tokens: 2}
}

func printSummary(tasks []task, resultFiles map[string]*resultFile, minRatios targets) {
	var kinds []string
	size := map[string]int{}
	for _, t := range tasks {
		if size[t.Kind]++; size[t.Kind] == 1 {
			kinds = append(kinds, t.Kind)
		}
	}
	var scores []score
	var rows [][]string
	for _, name := range contestants {
		s, whole := resultFiles[name].score(name, tasks)
		if !whole {
			log.Printf("%s is left out: no one version of it has done all these tasks.", name)
			continue
		}
		row := []string{name + " " + s.version, fmt.Sprint(s.solved), fmt.Sprintf("%.0f", s.tokens), "-"}
		if s.seconds > 0 {
			row[3] = fmt.Sprintf("%.1f", s.seconds)
		}
		for _, kind := range kinds {
			row = append(row, fmt.Sprintf("%d of %d", s.byKind[kind], size[kind]))
		}
		scores, rows = append(scores, s), append(rows, row)
	}
	report.PrintTable(append([]string{"", "Solved", "Tokens a task", "Seconds a solved task"}, kinds...), rows)
	if len(scores) > 0 && scores[0].name == "errand" {
		fmt.Printf("Errand marked %d answers as unverified, of which %d were right.\n\n", scores[0].unverified, scores[0].unverifiedSolved)
	}
	if len(scores) < 2 || scores[0].name != "errand" {
		return
	}
	against := func(measure string, target float64, lead func(ours, theirs score) float64) []string {
		best := scores[1]
		for _, peer := range scores[2:] {
			if lead(scores[0], peer) < lead(scores[0], best) {
				best = peer
			}
		}
		return append([]string{measure, best.name}, report.FormatComparison(lead(scores[0], best), target)...)
	}
	comparisons := [][]string{
		against("tasks solved", minRatios.solved, func(ours, theirs score) float64 { return ours.solved / theirs.solved }),
		against("tokens a task", minRatios.tokens, func(ours, theirs score) float64 { return theirs.tokens / ours.tokens }),
	}
	if !slices.ContainsFunc(scores, func(s score) bool { return s.seconds == 0 }) {
		comparisons = append(comparisons, against("seconds a solved task", 3, func(ours, theirs score) float64 { return theirs.seconds / ours.seconds }))
	}
	report.PrintTable([]string{"Measure", "Best peer", "Errand is better by", "Target", "Met"}, comparisons)
}
