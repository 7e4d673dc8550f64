// Package suggest finds spelling suggestions by edit distance.
package suggest

import "strings"

// Nearest returns the candidate with the smallest case-insensitive [Distance] to word, or "" if all exceed maxDistance.
func Nearest(word string, candidates []string, maxDistance int) (nearest string) {
	word = strings.ToLower(word)
	for _, candidate := range candidates {
		if len(word) > len(candidate)+maxDistance {
			continue
		}
		if d := Distance(word, strings.ToLower(candidate)); d <= maxDistance {
			nearest, maxDistance = candidate, d-1
		}
	}
	return nearest
}

// Distance returns the number of insertions, deletions, substitutions and adjacent transpositions between from and to.
func Distance(from, to string) int {
	a, b := []rune(from), []rune(to)
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					d[i][j] = min(d[i][j], 1+d[i-2][j-2])
				}
			}
		}
	}
	return d[len(a)][len(b)]
}
