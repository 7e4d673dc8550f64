package workspacefs

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"syscall"
)

// ErrStale is the cause of an error that refuses to overwrite a change which the agent has not seen.
var ErrStale = errors.New("changed since it was read")

// A fileRead is the state, without a Hash, in which the agent read a file.
type fileRead struct {
	Path  rawName   `json:"path"`
	State fileState `json:"state"`
}

// A readPosition is the state of the last read of a path, and the number of changes before it.
type readPosition struct {
	state      fileState
	entryCount int
}

func toReadState(info fs.FileInfo) fileState {
	return fileState{Size: info.Size(), ModTime: info.ModTime().UnixNano()}
}

// noteRead remembers a read until Settle: of the first maxItemsPerEvent files, and of any that the journal already tracks.
func (a *Access) noteRead(d *Directory, rel string, info fs.FileInfo) {
	key := location{d.loggedPath, rel}
	_, wasRead := d.journal.reads[key]
	entries := d.journal.byPath[key]
	if info.IsDir() || len(a.reads) >= maxItemsPerEvent && !wasRead && len(entries) == 0 {
		return
	}
	if len(entries) > 0 && entries[len(entries)-1].After == nil { // its settlement gives the known state
		return
	}
	a.reads[rel], d.journal.reads[key] = true, readPosition{toReadState(info), len(d.journal.entries)}
}

// logReads logs those of reads that no change of the session has followed.
func (d *Directory) logReads(ctx context.Context, reads map[string]bool) error {
	var latest []fileRead
	for _, rel := range slices.Sorted(maps.Keys(reads)) {
		key := location{d.loggedPath, rel}
		entries, position := d.journal.byPath[key], d.journal.reads[key]
		if n := len(entries); n == 0 || entries[n-1].index < position.entryCount && !entries[n-1].getAfter().hasSameContent(position.state) {
			latest = append(latest, fileRead{rawName(rel), position.state})
		}
	}
	for chunk := range slices.Chunk(latest, maxItemsPerEvent) {
		if err := d.logRecord(ctx, EventRead, record{Reads: chunk}); err != nil {
			return err
		}
	}
	return nil
}

// RecordRead logs that the agent has read name, whose state was info. It is called outside [FS.Update].
func (d *Directory) RecordRead(ctx context.Context, name string, info fs.FileInfo) error {
	return d.update(ctx, func(d *Directory) error {
		rel, err := d.Resolve(name, true)
		if err != nil {
			return err
		}
		state := toReadState(info)
		if known, ok := d.findKnownState(rel, len(d.journal.entries)); ok && known.hasSameContent(state) || d.lookUpNode(rel).value.hasWriters() {
			return nil
		}
		return d.logRecord(ctx, EventRead, record{Reads: []fileRead{{rawName(rel), state}}})
	})
}

// checkNotStale fails if the agent has read or written rel, and someone else has changed it to current since.
func (d *Directory) checkNotStale(rel string, current fileState) error {
	known, ok := d.findKnownState(rel, len(d.journal.entries))
	if !ok || current.Kind != KindFile || known.hasSameContent(current) {
		return nil
	}
	return &accessError{rel + " was not replaced, because someone else has changed it since you read or wrote it; read it again first", syscall.ESTALE, ErrStale}
}

// findKnownState returns the state of rel that the agent knew after entryCount changes: that of its last read,
// carried through each change of its own that began from the known state. It returns false if the agent knew none.
func (d *Directory) findKnownState(rel string, entryCount int) (known fileState, ok bool) {
	key := location{d.loggedPath, rel}
	read, ok := d.journal.reads[key]
	if ok = ok && read.entryCount <= entryCount; !ok {
		read = readPosition{}
	}
	known = read.state
	for _, e := range d.journal.byPath[key] {
		switch {
		case e.reverted || e.index < read.entryCount || e.index >= entryCount:
		case e.isMove() && string(e.To) == rel:
			known, ok = d.findKnownState(string(e.Path), e.index)
		case e.isMove() || e.After == nil || e.After.Kind != KindFile:
			ok = false
		case e.shared:
			known, ok = e.Before, true
		case !ok || e.Before.Kind != KindFile || known.hasSameContent(e.Before):
			known, ok = *e.After, true
		}
	}
	return known, ok
}
