package errand

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Rate allows a tool Calls calls in any window of length Per. A store counts them by the tool's name, across its sessions
// and processes. For sessions in memory the Rate itself counts, across all runs that share it.
type Rate struct {
	Calls int
	Per   time.Duration
	// PerUser counts the calls of each [User] separately.
	PerUser bool

	counters sync.Map // of *ratelimit.Counter, by user
}

// ParseRate parses a rate such as "10/m" or "10/m per user". The units are s, m, h and d, or a duration such as 90s.
func ParseRate(text string) (*Rate, error) {
	compact, perUser := strings.CutSuffix(strings.ReplaceAll(text, " ", ""), "peruser")
	count, unit, _ := strings.Cut(compact, "/")
	calls, err := strconv.Atoi(count)
	per, _ := time.ParseDuration(unit)
	switch unit {
	case "s", "sec", "second":
		per = time.Second
	case "m", "min", "minute":
		per = time.Minute
	case "h", "hour":
		per = time.Hour
	case "d", "day":
		per = 24 * time.Hour
	}
	if err != nil || calls <= 0 || per <= 0 {
		return nil, fmt.Errorf("%q is not a rate: write it like 10/m, with s, m, h or d", text)
	}
	return &Rate{Calls: calls, Per: per, PerUser: perUser}, nil
}

// String formats the rate as [ParseRate] accepts it.
func (r *Rate) String() string {
	unit, ok := map[time.Duration]string{time.Second: "s", time.Minute: "m", time.Hour: "h", 24 * time.Hour: "d"}[r.Per]
	if !ok {
		unit = r.Per.String()
	}
	if r.PerUser {
		unit += " per user"
	}
	return strconv.Itoa(r.Calls) + "/" + unit
}
