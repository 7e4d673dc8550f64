package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/server"
)

const (
	// batchInterval is how long updates are batched, since Postgres commits notifications one transaction at a time.
	batchInterval = 40 * time.Millisecond
	// maxPayload is below the 8000 bytes that Postgres allows, and maxText fits it even if every byte needs an escape.
	maxPayload         = 7900
	maxText            = 1000
	maxBufferedUpdates = 50_000
)

// A relay carries updates between servers. A notification is the sender's name, and then an update on each line.
type relay struct {
	pool          *pgxpool.Pool
	channel, name string
	stop          context.CancelFunc
	running       sync.WaitGroup
	ready         chan struct{}

	mu        sync.Mutex
	buffered  []server.Update
	lastIndex map[string]int // by session: the index in buffered of its last update
}

func startRelay(pool *pgxpool.Pool, channel string, onUpdate func(server.Update)) *relay {
	ctx, stop := context.WithCancel(context.Background())
	r := &relay{pool: pool, channel: channel, name: rand.Text(), stop: stop, ready: make(chan struct{}, 1), lastIndex: map[string]int{}}
	r.running.Go(func() {
		for ctx.Err() == nil {
			r.listen(ctx, onUpdate)
			sleepContext(ctx, time.Second)
		}
	})
	r.running.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-r.ready:
				sleepContext(ctx, batchInterval)
			case <-ctx.Done():
			}
			r.send()
		}
	})
	return r
}

func sleepContext(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

func (r *relay) close() {
	r.stop()
	r.running.Wait()
}

// listen returns when the connection fails. Readers find in the log whatever is missed until the next one.
func (r *relay) listen(ctx context.Context, onUpdate func(server.Update)) {
	conn, err := pgx.ConnectConfig(ctx, r.pool.Config().ConnConfig)
	if err != nil {
		return
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "LISTEN "+r.channel); err != nil {
		return
	}
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return
		}
		sender, lines, _ := strings.Cut(notification.Payload, "\n")
		if strings.HasPrefix(sender, r.name) {
			continue
		}
		for line := range strings.Lines(lines) {
			var update server.Update
			if json.Unmarshal([]byte(line), &update) == nil {
				onUpdate(update)
			}
		}
	}
}

// add buffers an update, and merges a delta into the previous one of the same reply.
func (r *relay) add(update server.Update) {
	r.mu.Lock()
	defer r.mu.Unlock()
	event := &update.Event
	if index, ok := r.lastIndex[event.Session]; ok && update.IsDelta() {
		if last := &r.buffered[index]; last.Event.Type == event.Type && last.Event.Place == event.Place && last.After == update.After {
			last.Event.Text += event.Text
			return
		}
	}
	if len(r.buffered) < maxBufferedUpdates {
		r.lastIndex[event.Session], r.buffered = len(r.buffered), append(r.buffered, update)
	}
	select {
	case r.ready <- struct{}{}:
	default:
	}
}

func (r *relay) send() {
	r.mu.Lock()
	updates := r.buffered
	r.buffered, r.lastIndex = nil, map[string]int{}
	r.mu.Unlock()
	if len(updates) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	// The number after the name keeps equal payloads apart, which Postgres would deliver only once.
	_, _ = r.pool.Exec(ctx, `SELECT pg_notify($1, $2 || n || payload) FROM unnest($3::text[]) WITH ORDINALITY AS t (payload, n)`,
		r.channel, r.name, encodePayloads(updates))
}

func encodePayloads(updates []server.Update) (payloads []string) {
	var payload []byte
	for _, update := range updates {
		for rest, first := update.Event.Text, true; first || rest != "" && update.IsDelta(); first = false {
			cut := min(len(rest), maxText)
			for cut > maxText-utf8.UTFMax && cut < len(rest) && !utf8.RuneStart(rest[cut]) {
				cut--
			}
			update.Event.Text, rest = rest[:cut], rest[cut:]
			line, err := lenientjson.Marshal(update)
			if err != nil || len(line) >= maxPayload {
				continue
			}
			if len(payload)+len(line) >= maxPayload {
				payloads, payload = append(payloads, string(payload)), payload[:0]
			}
			payload = append(append(payload, '\n'), line...)
		}
	}
	return append(payloads, string(payload))
}
