package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/term"
	"github.com/errand/errand/store"
)

func (a *app) deleteCommand() *cobra.Command {
	var age time.Duration
	cmd := &cobra.Command{
		Use:               "delete ID…",
		Short:             "Delete sessions",
		Long:              "\nThe log goes, with the session's own files and the copies that undo needs.\nA workspace is left as it is.",
		ValidArgsFunction: a.completeSession,
		Args: func(cmd *cobra.Command, ids []string) error {
			switch {
			case age == 0:
				return a.requireArgCount(1, math.MaxInt)(cmd, ids)
			case len(ids) > 0:
				return usagef("give session IDs or --older-than, not both")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, ids []string) error { return a.deleteSessions(cmd.Context(), ids, age) },
	}
	cmd.Flags().Var(ageValue{&age}, "older-than", "delete the finished sessions unused for `D`, such as 30d")
	return cmd
}

func (a *app) deleteSessions(ctx context.Context, ids []string, age time.Duration) error {
	db, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	if age > 0 {
		deleted, err := db.DeleteOlderThan(ctx, age)
		a.stderr.PrintLine(term.Plain, "Sessions deleted: %d.", len(deleted))
		return err
	}
	for _, id := range ids {
		if err := db.Delete(ctx, id); errors.Is(err, store.ErrNotFound) {
			return newUnknownSessionError(id)
		} else if err != nil {
			return fmt.Errorf("cannot delete session %s: %w", id, err)
		}
		a.stderr.PrintLine(term.Plain, "Deleted session %s.", id)
	}
	return nil
}

// ageValue is a duration that may be in days. It requires a unit, since a bare 30 taken as seconds would delete everything.
type ageValue struct{ value *time.Duration }

func (v ageValue) Set(text string) error {
	factor := int64(1)
	if days, found := strings.CutSuffix(text, "d"); found && strings.Trim(days, "0123456789.") == "" {
		text, factor = days+"h", 24
	}
	age, err := time.ParseDuration(text)
	if err != nil || age <= 0 || int64(age) > math.MaxInt64/factor {
		return errors.New("use a positive duration with a unit, such as 30d or 12h")
	}
	*v.value = age * time.Duration(factor)
	return nil
}

func (ageValue) String() string { return "" }
func (ageValue) Type() string   { return "duration" }
