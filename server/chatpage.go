package server

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"unicode"

	"github.com/errand/errand/store"
)

// registerChatPageRoutes adds the routes with which the chat page renames, retries and reviews sessions.
func (s *Server) registerChatPageRoutes(on func(pattern string, serve func(*apiRequest) error, roles ...Role)) {
	on("PUT /api/sessions/{id}/title", s.renameSession, Operator, Client)
	on("POST /api/sessions/{id}/retry", s.retryTask, Operator, Client)
	on("GET /api/sessions/{id}/turns", s.listTurns, Operator, Client)
	on("GET /api/sessions/{id}/turns/{seq}/diff", s.getTurnDiff, Operator, Client)
	on("POST /api/sessions/{id}/turns/{seq}/undo", s.undoTurn, Operator, Client)
	on("POST /api/sessions/{id}/turns/{seq}/redo", s.redoTurn, Operator, Client)
	on("POST /api/markdown", s.renderMarkdown, Operator, Client)
}

func (s *Server) renameSession(c *apiRequest) error {
	info, err := s.findSession(c)
	if err != nil {
		return err
	}
	var in struct {
		Title string `json:"title"`
	}
	if _, err := s.decodeBody(c, &in, true); err != nil {
		return err
	}
	if !strings.ContainsFunc(in.Title, func(r rune) bool { return !unicode.IsSpace(r) && !unicode.IsControl(r) }) {
		return newInvalidRequestError("title must not be blank")
	}
	if err := s.db.Rename(c.Context(), info.ID, in.Title); err != nil {
		return err
	}
	return s.writeSession(c, http.StatusOK)
}

func (s *Server) retryTask(c *apiRequest) error {
	info, err := s.findSession(c)
	if err != nil {
		return err
	}
	ctx := context.WithoutCancel(c.Context())
	err = s.retryWhileLeased(ctx, info.ID, func() error {
		return s.withQueueSlot(ctx, c.token.Name, func() error { return s.db.Retry(ctx, info.ID) })
	})
	if errors.Is(err, store.ErrNotFailed) {
		return newAPIError(http.StatusConflict, "not_failed", "%s", err)
	} else if err != nil {
		return err
	}
	s.publishChange(ctx, info.ID)
	return s.writeSession(c, http.StatusAccepted)
}
