// Package report has what the benchmarks share: choosing by name, medians, and Markdown tables.
package report

import (
	"fmt"
	"slices"
	"strings"
)

// SelectByName keeps the items that a comma-separated list names, or all of them if it is empty.
func SelectByName[T any](items []T, name func(T) string, list string) ([]T, error) {
	if list == "" {
		return items, nil
	}
	var names []string
	for _, item := range items {
		names = append(names, name(item))
	}
	var picked []T
	for selectedName := range strings.SplitSeq(list, ",") {
		i := slices.Index(names, selectedName)
		if i < 0 {
			return nil, fmt.Errorf("%q is none of %s", selectedName, strings.Join(names, ", "))
		}
		picked = append(picked, items[i])
	}
	return picked, nil
}

// Median needs at least one value.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// FormatSeconds writes a duration with about three digits.
func FormatSeconds(s float64) string {
	switch {
	case s >= 1:
		return fmt.Sprintf("%.2f s", s)
	case s >= 0.1:
		return fmt.Sprintf("%.0f ms", s*1000)
	}
	return fmt.Sprintf("%.1f ms", s*1000)
}

// FormatComparison gives the cells for how many times better Errand is, the target, and whether it is met.
func FormatComparison(ratio, target float64) []string {
	met := "**no**"
	if ratio >= target {
		met = "yes"
	}
	return []string{fmt.Sprintf("%.2fx", ratio), fmt.Sprintf("%gx", target), met}
}

// PrintTable prints a table, unless it has no rows.
func PrintTable(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Printf("| %s |\n|%s\n", strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, row := range rows {
		fmt.Printf("| %s |\n", strings.Join(row, " | "))
	}
	fmt.Println()
}
