// Package batch runs many tasks in parallel with a resumable journal, and reads and writes the tables of errand batch.
package batch

import (
	"context"
	"iter"
	"sync"
)

// Run calls process for each item, on at most jobCount goroutines, and reads items only as fast as they are processed.
// The first error cancels the other calls, and is returned once they have ended.
func Run[T any](ctx context.Context, jobCount int, items iter.Seq2[T, error], process func(context.Context, T) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var workers sync.WaitGroup
	slots := make(chan struct{}, jobCount)
	for item, err := range items {
		if err != nil {
			cancel(err)
		}
		if slots <- struct{}{}; ctx.Err() != nil {
			break
		}
		workers.Go(func() {
			defer func() { <-slots }()
			if err := process(ctx, item); err != nil {
				cancel(err)
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}
