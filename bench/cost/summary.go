package main

import (
	"fmt"
	"slices"

	"github.com/errand/errand/bench/internal/report"
)

func (m metric) format(value float64) string {
	if m == memory {
		return fmt.Sprintf("%.0f MB", value/1e6)
	}
	return report.FormatSeconds(value)
}

func printSummary(selectedWorkloads []workload, selectedContestants []contestant, samples map[entry][]sample) {
	median := func(e entry, m metric) (float64, bool) {
		var values []float64
		for _, s := range samples[e] {
			values = append(values, s[m])
		}
		if values == nil {
			return 0, false
		}
		return report.Median(values), true
	}
	header := []string{"Work", "Measure"}
	for _, c := range selectedContestants {
		header = append(header, c.name)
	}
	var rows [][]string
	for _, w := range selectedWorkloads {
		for _, m := range w.metrics {
			cells := make([]string, len(selectedContestants))
			for i, c := range selectedContestants {
				if value, ok := median(entry{w.name, c.name}, m); ok {
					cells[i] = m.format(value)
				}
			}
			if slices.Max(cells) != "" {
				rows = append(rows, append([]string{w.name + ": " + w.description, string(m)}, cells...))
			}
		}
	}
	report.PrintTable(header, rows)

	rows = nil
	for _, t := range listTargets() {
		ours, ok := median(entry{t.workload, t.contestant}, t.metric)
		var bestPeer string
		var best float64
		for _, peer := range t.peers {
			if value, measured := median(entry{t.workload, peer}, t.metric); measured && (bestPeer == "" || value < best) {
				bestPeer, best = peer, value
			}
		}
		if ok && bestPeer != "" {
			rows = append(rows, append([]string{t.workload, string(t.metric), t.contestant, bestPeer}, report.FormatComparison(best/ours, t.minRatio)...))
		}
	}
	report.PrintTable([]string{"Work", "Measure", "Of", "Against", "Less by", "Target", "Met"}, rows)
}
