package workspacefs

import (
	"context"
	"os"
	"path/filepath"
	"time"
)

// While a process may be writing, the journal touches a file in the session's directory. After a crash, its time shows
// which modifications came too late to be the process's.
const (
	heartbeatName     = "heartbeat"
	heartbeatInterval = 250 * time.Millisecond
	heartbeatMargin   = 2 * time.Second // covers the interval, a stalled host and coarse timestamps
)

// startHeartbeat requires the journal's lock. The heartbeat stops once no file has a writer.
func (j *changeJournal) startHeartbeat(sessionDirectory string) {
	if j.heartbeat != nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(heartbeatInterval, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.heartbeat != timer {
			return
		}
		if !j.hasWriters() {
			j.heartbeat = nil
			return
		}
		if os.MkdirAll(sessionDirectory, 0o700) == nil {
			_ = os.WriteFile(filepath.Join(sessionDirectory, heartbeatName), []byte{'\n'}, 0o600) // without it, undo leaves more files
		}
		timer.Reset(heartbeatInterval)
	})
	j.heartbeat = timer
}

func (j *changeJournal) stopHeartbeat() {
	if j.heartbeat != nil {
		j.heartbeat.Stop()
		j.heartbeat = nil
	}
}

func (j *changeJournal) hasWriters() bool {
	for _, e := range j.unsettled {
		if e.After == nil && e.node.value.hasWriters() {
			return true
		}
	}
	return false
}

// SettleInterruptedWrites settles, as they are now, the files whose writing a crash interrupted,
// so that later edits are attributed to the user.
func (d *Directory) SettleInterruptedWrites(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	var active, interrupted []*entry
	for _, e := range d.journal.unsettled {
		if e.After == nil && e.node.value.hasWriters() {
			active = append(active, e)
		} else if e.After == nil {
			interrupted = append(interrupted, e)
		}
	}
	d.journal.unsettled = active
	if len(interrupted) == 0 {
		return nil
	}
	if err := d.revertUnappliedMove(ctx); err != nil {
		return err
	}
	lastAlive := d.journal.entries[len(d.journal.entries)-1].time
	if info, err := os.Stat(filepath.Join(d.session.Dir(), heartbeatName)); err == nil && info.ModTime().After(lastAlive) {
		lastAlive = info.ModTime()
	}
	var settlements []settlement
	for _, e := range interrupted {
		if rel, ok := d.files().pathTo(e.node); ok && e.After == nil && e.node.value.unsettled[0] == e {
			after := d.statOrUnknown(ctx, rel)
			if after.Kind != KindFile && !after.equal(e.Before) {
				after = fileState{Kind: KindUnknown}
			}
			settlements = append(settlements, settlement{e.index, after, after.ModTime > lastAlive.Add(heartbeatMargin).UnixNano(), true})
		}
	}
	return d.logSettlements(ctx, settlements)
}

// revertUnappliedMove marks a last move as reverted if a crash left it logged and not made.
// Otherwise a file that was being written would be looked for under a name that it never had.
func (d *Directory) revertUnappliedMove(ctx context.Context) error {
	entries := d.journal.entries
	move := entries[len(entries)-1]
	if !move.isMove() || move.reverted || move.dir != d.loggedPath {
		return nil
	}
	if kind, _ := d.StatKind(string(move.Path)); kind == KindNone {
		return nil
	}
	indexes, target := []int{move.index}, fileState{}
	if move.index > 0 && entries[move.index-1].seq == move.seq { // it was to replace a file
		indexes, target = append(indexes, move.index-1), entries[move.index-1].Before
	}
	if !d.statOrUnknown(ctx, string(move.To)).equal(target) {
		return nil
	}
	return d.logRecord(ctx, EventChange, record{Reverted: indexes})
}
