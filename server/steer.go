package server

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/errand/errand"
)

// steerTask logs a message for the next step of the session's task, whichever worker runs it.
func (s *Server) steerTask(c *apiRequest) error {
	session, err := s.loadSession(c)
	if err != nil {
		return err
	}
	var message struct {
		Text string `json:"text"`
	}
	if _, err := s.decodeBody(c, &message, true); err != nil {
		return err
	}
	if strings.TrimSpace(message.Text) == "" {
		return newInvalidRequestError("the message is empty: give it text")
	}
	ctx := context.WithoutCancel(c.Context())
	if err := session.Steer(ctx, message.Text); errors.Is(err, errand.ErrNoTask) {
		return newAPIError(http.StatusConflict, "no_task", "%v; send the text to /messages as a new task", err)
	} else if err != nil {
		return err
	}
	s.publishChange(ctx, session.ID)
	return s.writeSession(c, http.StatusAccepted)
}
