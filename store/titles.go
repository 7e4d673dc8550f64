package store

import (
	"context"
	"strings"
)

// maxSearchedSessions bounds the sessions that one call of [DB.SearchSessions] examines.
const maxSearchedSessions = 20 * MaxPage

// Rename replaces the session's [Info.Title], even during a run. The title is normalized and truncated as a task's is.
func (db *DB) Rename(ctx context.Context, id, title string) error {
	ctx, cancel := db.withWriteTimeout(ctx)
	defer cancel()
	notFound := newNotFoundError(id)
	return db.sql.WrapError(execExpectingRows(ctx, db.sql, notFound, `UPDATE errand_sessions SET title = $2 WHERE id = $1`, sanitizeText(id), buildTitle(title)))
}

// SearchSessions is like [DB.Sessions], for the sessions whose title contains every word of query, in any letter case.
// It examines at most 20,000 sessions, so a page can be short or empty and still have a next one.
func (db *DB) SearchSessions(ctx context.Context, query string, page Page) (matches []Info, next string, err error) {
	if err := page.parse(new(int64), new(int64)); err != nil {
		return nil, "", err
	}
	// SQLite folds only ASCII letters, so the titles are compared here.
	words, limit := strings.Fields(strings.ToLower(query)), page.Limit
	page.Limit = MaxPage
	for range maxSearchedSessions / MaxPage {
		var rows []sessionRow
		if rows, page.After, err = db.listSessionRows(ctx, page); err != nil {
			return nil, "", err
		}
		for i, row := range rows {
			if containsAll(strings.ToLower(row.Title), words) {
				matches = append(matches, row.Info)
			}
			if len(matches) == limit && (i+1 < len(rows) || page.After != "") {
				return matches, row.formatCursor(), nil
			}
		}
		if page.After == "" {
			break
		}
	}
	return matches, page.After, nil
}

func containsAll(text string, words []string) bool {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}
