package document

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

const (
	listLevelCount    = 9
	maxMarkerTemplate = 200 // bytes
)

// A numbering computes the markers of Word's list items, such as "2.1" or "(a)", which a file does not store.
type numbering struct {
	lists map[string]*wordList // by numId
}

type wordList struct {
	levels [listLevelCount]*element
	// restarts holds each level's startOverride, until the list's first item of that level.
	restarts [listLevelCount]*int
	// counters is shared by the lists of one abstract definition. A level that has no current item is nil.
	counters *[listLevelCount]*int
}

func newNumbering(root *element) *numbering {
	definitions, byStyle := map[string]*wordList{}, map[string]*wordList{}
	for abstract := range root.childrenNamed("abstractNum") {
		list := &wordList{counters: new([listLevelCount]*int)}
		for level := range abstract.childrenNamed("lvl") {
			list.levels[clampLevel(level.intAttr("ilvl", 0))] = level
		}
		definitions[abstract.attr("abstractNumId")], byStyle[abstract.child("styleLink").attr("val")] = list, list
	}
	for abstract := range root.childrenNamed("abstractNum") {
		if link := abstract.child("numStyleLink").attr("val"); link != "" && byStyle[link] != nil {
			definitions[abstract.attr("abstractNumId")] = byStyle[link]
		}
	}
	n := &numbering{lists: map[string]*wordList{}}
	for instance := range root.childrenNamed("num") {
		definition := definitions[instance.child("abstractNumId").attr("val")]
		if definition == nil {
			continue
		}
		list := *definition
		for override := range instance.childrenNamed("lvlOverride") {
			index := clampLevel(override.intAttr("ilvl", 0))
			list.levels[index] = cmp.Or(override.child("lvl"), list.levels[index])
			if start := override.child("startOverride"); start != nil {
				list.restarts[index] = new(start.intAttr("val", 1))
			}
		}
		n.lists[instance.attr("numId")] = &list
	}
	return n
}

func clampLevel(level int) int { return max(0, min(level, listLevelCount-1)) }

// nextMarker counts an item and returns its marker, which is empty if listID names no list.
// If level is negative, it is the one that the list links to styleID.
func (n *numbering) nextMarker(listID string, level int, styleID string) (marker string, resolvedLevel int) {
	list := n.lists[listID]
	if list == nil {
		return "", 0
	}
	for i, definition := range list.levels {
		if level < 0 && styleID != "" && definition.child("pStyle").attr("val") == styleID {
			level = i
		}
	}
	level = clampLevel(level)
	list.advance(level)
	definition := list.levels[level]
	if definition.child("numFmt").attr("val") == "bullet" {
		return "-", level
	}
	marker = definition.child("lvlText").attr("val")
	if len(marker) > maxMarkerTemplate {
		marker = "%" + strconv.Itoa(level+1) + "."
	}
	for i := range level + 1 {
		format := list.levels[i].child("numFmt").attr("val")
		if definition.child("isLgl").isEnabled() {
			format = "decimal"
		}
		marker = strings.ReplaceAll(marker, "%"+strconv.Itoa(i+1), formatOrdinal(*list.counters[i], format))
	}
	return strings.TrimSpace(marker), level
}

func (l *wordList) advance(level int) {
	for i, counter := range l.counters {
		switch {
		case i > level:
			// lvlRestart is the deepest 1-based level whose items restart this one.
			if level < l.levels[i].child("lvlRestart").intAttr("val", i) {
				l.counters[i] = nil
			}
		case l.restarts[i] != nil && (i == level || counter == nil):
			l.counters[i], l.restarts[i] = l.restarts[i], nil
		case counter == nil:
			l.counters[i] = new(l.levels[i].child("start").intAttr("val", 0))
		case i == level:
			*counter++
		}
	}
}

// formatOrdinal formats a list item's number in a WordprocessingML number format, or else in decimal.
func formatOrdinal(number int, format string) string {
	switch {
	case format == "none":
		return ""
	case number < 1 || number >= 1000:
	case format == "decimalZero":
		return fmt.Sprintf("%02d", number)
	case format == "lowerLetter":
		return strings.Repeat(string(rune('a'+(number-1)%26)), (number-1)/26+1)
	case format == "lowerRoman":
		return strings.Split(",c,cc,ccc,cd,d,dc,dcc,dccc,cm", ",")[number/100] +
			strings.Split(",x,xx,xxx,xl,l,lx,lxx,lxxx,xc", ",")[number/10%10] + strings.Split(",i,ii,iii,iv,v,vi,vii,viii,ix", ",")[number%10]
	case format == "upperLetter" || format == "upperRoman":
		return strings.ToUpper(formatOrdinal(number, "lower"+strings.TrimPrefix(format, "upper")))
	case strings.HasPrefix(format, "decimalEnclosedCircle") && number <= 20:
		return string('①' + rune(number-1))
	case strings.Contains(format, "eseCounting") && number < 100: // Chinese, Japanese and Taiwanese
		digits := strings.Split(",一,二,三,四,五,六,七,八,九", ",")
		if number < 10 {
			return digits[number]
		}
		return strings.TrimPrefix(digits[number/10], "一") + "十" + digits[number%10]
	}
	return strconv.Itoa(number)
}
