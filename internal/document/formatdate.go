package document

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	secondsPerDay = 24 * 60 * 60
	maxSerialDate = 2958465 // 9999-12-31
)

// getEpoch returns the date of serial number 0 (ECMA-376 part 1, 18.17.4).
func getEpoch(uses1904Epoch bool) time.Time {
	if uses1904Epoch {
		return time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	return time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
}

// formatDate formats a serial date, which counts days. The names of months and weekdays are in English.
func formatDate(tokens []formatToken, serial float64, uses1904Epoch, showsSign bool) string {
	if math.Abs(serial) >= maxSerialDate+1 {
		return formatGeneral(serial)
	}
	var output strings.Builder
	isCalendarPart := func(t formatToken) bool { return t.kind == tokenDatePart && (t.text[0] == 'y' || t.text[0] == 'd') }
	if serial < 0 && !slices.ContainsFunc(tokens, isCalendarPart) { // a negative duration
		if serial = -serial; !showsSign {
			output.WriteByte('-')
		}
	}
	decimals := min(countDigits(tokens), 3)
	scale := math.Pow10(decimals)
	ticks := math.Round(serial * secondsPerDay * scale)
	seconds := int64(math.Floor(ticks / scale))
	subseconds := fmt.Sprintf("%0*d", decimals, int64(ticks-float64(seconds)*scale))
	moment := time.Unix(getEpoch(uses1904Epoch).Unix()+seconds, 0).UTC()
	if !uses1904Epoch && serial >= 1 && serial < 60 { // Excel counts 29 February 1900, which did not exist
		moment = moment.AddDate(0, 0, 1)
	}
	for i, token := range tokens {
		switch text := token.text; token.kind {
		case tokenDatePart:
			output.WriteString(formatDatePart(tokens, i, moment))
		case tokenElapsed:
			fmt.Fprintf(&output, "%0*d", len(text), seconds/map[byte]int64{'h': 3600, 'm': 60, 's': 1}[text[0]])
		case tokenMeridiem:
			output.WriteString(strings.Split(text, "/")[moment.Hour()/12])
		case tokenDigit:
			output.WriteString(subseconds[:min(1, len(subseconds))])
			subseconds = subseconds[min(1, len(subseconds)):]
		default:
			output.WriteString(text)
		}
	}
	return output.String()
}

func formatDatePart(tokens []formatToken, index int, moment time.Time) string {
	code := tokens[index].text
	pad := func(number int) string { return fmt.Sprintf("%0*d", min(len(code), 2), number) }
	switch letter := code[0]; {
	case letter == 'y' && len(code) <= 2:
		return moment.Format("06")
	case letter == 'y':
		return moment.Format("2006")
	case letter == 'h' && indexOfKind(tokens, tokenMeridiem) >= 0:
		return pad((moment.Hour()+11)%12 + 1)
	case letter == 'h':
		return pad(moment.Hour())
	case letter == 's':
		return pad(moment.Second())
	case letter == 'd' && len(code) <= 2:
		return pad(moment.Day())
	case code == "ddd":
		return moment.Format("Mon")
	case letter == 'd':
		return moment.Format("Monday")
	case code == "mmm":
		return moment.Format("Jan")
	case code == "mmmmm":
		return moment.Format("Jan")[:1]
	case len(code) > 2:
		return moment.Format("January")
	case findAdjacentDatePart(tokens, index, -1) == 'h' || findAdjacentDatePart(tokens, index, 1) == 's':
		return pad(moment.Minute())
	}
	return pad(int(moment.Month()))
}

// findAdjacentDatePart returns the letter of the nearest date part in the direction step, or 0.
func findAdjacentDatePart(tokens []formatToken, index, step int) byte {
	for i := index + step; i >= 0 && i < len(tokens); i += step {
		if tokens[i].kind == tokenDatePart || tokens[i].kind == tokenElapsed {
			return tokens[i].text[0]
		}
	}
	return 0
}
