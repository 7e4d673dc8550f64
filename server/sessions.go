package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

const maxKeyBytes = 255

// findSession returns the session in the URL path, and sets c.agent. For a client, another owner's session is store.ErrNotFound.
func (s *Server) findSession(c *apiRequest) (store.Info, error) {
	info, err := s.db.Info(c.Context(), c.PathValue("id"))
	if c.agent = s.findAgentByQueue(info.Queue); err == nil && (c.agent == nil || c.token.Role == Client && info.Owner != c.token.Name) {
		return store.Info{}, store.ErrNotFound
	}
	return info, err
}

// A sessionSummary is a session in a listing.
type sessionSummary struct {
	store.Info
	Agent string `json:"agent"`
}

func (s *Server) loadSession(c *apiRequest) (*errand.Session, error) {
	info, err := s.findSession(c)
	if err != nil {
		return nil, err
	}
	return s.db.Load(c.Context(), info.ID)
}

func isActive(info store.Info) bool {
	return info.Status == store.StatusQueued || info.Status == store.StatusRunning
}

func (s *Server) parsePage(c *apiRequest) (page store.Page, err error) {
	query := c.URL.Query()
	page = store.Page{After: query.Get("after"), Queues: s.queues}
	if c.token.Role == Client {
		page.Owner = c.token.Name
	}
	if limit := query.Get("limit"); limit != "" {
		if page.Limit, err = strconv.Atoi(limit); err != nil || page.Limit < 1 {
			return page, newInvalidRequestError("limit must be a number from 1 to %d", store.MaxPage)
		}
	}
	return page, nil
}

func buildListing[T any](name string, items []T, next string) object {
	page := object{name: append([]T{}, items...)}
	if next != "" {
		page["next"] = next
	}
	return page
}

func (s *Server) listSessions(c *apiRequest) error {
	page, err := s.parsePage(c)
	if err != nil {
		return err
	}
	list := s.db.Sessions
	if query := c.URL.Query().Get("q"); query != "" {
		list = func(ctx context.Context, page store.Page) ([]store.Info, string, error) {
			return s.db.SearchSessions(ctx, query, page)
		}
	}
	sessions, next, err := list(c.Context(), page)
	if err != nil {
		return err
	}
	summaries := make([]sessionSummary, len(sessions))
	for i, info := range sessions {
		summaries[i] = sessionSummary{info, s.findAgentByQueue(info.Queue).name()}
	}
	return c.writeJSON(http.StatusOK, buildListing("sessions", summaries, next))
}

func (s *Server) getSession(c *apiRequest) error { return s.writeSession(c, http.StatusOK) }

func (s *Server) writeSession(c *apiRequest, status int) (err error) {
	var out struct {
		sessionSummary
		Pending []approvalRecord `json:"pending"`
		Answer  json.RawMessage  `json:"answer,omitempty"`
		Error   string           `json:"error,omitempty"`
	}
	if out.Info, err = s.findSession(c); err != nil {
		return err
	}
	session, err := s.db.Load(c.Context(), out.ID)
	if err != nil {
		return err
	}
	out.Agent, out.Pending = c.agent.name(), listPendingRecords(session)
	if !isActive(out.Info) && out.Status != errand.StatusPaused {
		for _, event := range session.Events(0) {
			if event.Type == errand.EventEnd && event.Place == "" && event.Seq <= out.Seq {
				out.Answer, out.Error = event.Answer, event.Error
			}
		}
	}
	return c.writeJSON(status, out)
}

// A taskRequest is the JSON body that submits a task.
type taskRequest struct {
	Text   string                     `json:"text"`
	Images []errand.Image             `json:"images"`
	Vars   map[string]json.RawMessage `json:"vars"`
	// Attachments, if not nil, selects among the files uploaded since the last task. The others are deleted.
	Attachments []string `json:"attachments"`
}

func (t *taskRequest) parseInputs() (inputs []errand.Input, err error) {
	if strings.TrimSpace(t.Text) == "" && len(t.Images)+len(t.Attachments) == 0 {
		return nil, newInvalidRequestError("the message is empty: give it text")
	}
	for i, image := range t.Images {
		if image.MediaType = detectRasterType(image.Data); image.MediaType == "" {
			return nil, newInvalidRequestError("image %d is not a PNG, JPEG, GIF or WebP", i+1)
		}
		inputs = append(inputs, image)
	}
	vars := errand.Vars{}
	for name, value := range t.Vars {
		vars[name] = value
	}
	return append(inputs, vars), nil
}

func (s *Server) createSession(c *apiRequest) error {
	var in struct {
		Agent string  `json:"agent"`
		Text  *string `json:"text"` // nil for an empty session
		taskRequest
	}
	body, err := s.decodeBody(c, &in, true)
	if err != nil {
		return err
	}
	if c.agent, err = s.findAgentByName(cmp.Or(in.Agent, s.agents[0].name())); err != nil {
		return err
	}
	t := in.taskRequest
	if in.Text != nil {
		t.Text = *in.Text
	}
	var receipt store.Receipt
	if in.Text == nil && t.Images == nil && t.Vars == nil {
		session, err := s.db.NewFor(c.Context(), c.token.Name, c.agent.Queue)
		if err != nil {
			return err
		}
		receipt.Session = session.ID
	} else if receipt, err = s.submitTask(c, "", &t, body); err != nil {
		return err
	}
	c.w.Header().Set("Location", "/api/sessions/"+receipt.Session)
	return c.writeJSON(http.StatusCreated, receipt)
}

func (s *Server) sendMessage(c *apiRequest) error {
	info, err := s.findSession(c)
	if err != nil {
		return err
	}
	var t taskRequest
	body, err := s.decodeBody(c, &t, true)
	if err != nil {
		return err
	}
	receipt, err := s.submitTask(c, info.ID, &t, body)
	if err != nil {
		return err
	}
	return c.writeJSON(http.StatusAccepted, receipt)
}

// parseIdempotencyKey returns the request's Idempotency-Key, scoped to the token's name, or nil.
func (s *Server) parseIdempotencyKey(c *apiRequest, body []byte) (*store.Key, error) {
	switch key := c.Header.Get("Idempotency-Key"); {
	case key == "":
		return nil, nil
	case len(key) > maxKeyBytes:
		return nil, newInvalidRequestError("Idempotency-Key is over the limit of %d bytes", maxKeyBytes)
	default:
		return &store.Key{Name: fmt.Sprintf("%q %q %q", c.agent.Queue, c.token.Name, key), Request: append([]byte(c.URL.Path+"\n"), body...)}, nil
	}
}

// submitTask logs a task and queues it, once for each idempotency key. An empty id makes a new session.
func (s *Server) submitTask(c *apiRequest, id string, t *taskRequest, body []byte) (store.Receipt, error) {
	key, err := s.parseIdempotencyKey(c, body)
	if err != nil {
		return store.Receipt{}, err
	}
	// A client that disconnects must not interrupt the writes below.
	ctx := context.WithoutCancel(c.Context())
	findReceipt := func() (*store.Receipt, error) {
		if key == nil {
			return nil, nil
		}
		return s.db.FindReceipt(ctx, key)
	}
	receipt, err := findReceipt()
	if receipt == nil && err == nil {
		var sent store.Receipt
		if sent, err = s.sendTask(ctx, c, id, key, t); err == nil {
			return sent, nil
		}
		var lookupErr error
		if receipt, lookupErr = findReceipt(); lookupErr != nil { // the same request may have won a race with this one
			err = lookupErr
		}
	}
	if receipt == nil {
		return store.Receipt{}, err
	}
	c.w.Header().Set("Idempotent-Replayed", "true")
	return *receipt, nil
}

func (s *Server) sendTask(ctx context.Context, c *apiRequest, id string, key *store.Key, t *taskRequest) (receipt store.Receipt, err error) {
	inputs, err := t.parseInputs()
	if err != nil {
		return receipt, err
	}
	if id == "" && len(t.Attachments) > 0 {
		return receipt, newInvalidRequestError("attachments must be uploaded to an existing session first")
	}
	inputs = append(inputs, errand.User(c.token.Name))
	if id == "" {
		err = s.withQueueSlot(ctx, c.token.Name, func() error {
			session, err := s.db.NewFor(ctx, c.token.Name, c.agent.Queue)
			if err != nil {
				return err
			}
			if receipt, err = s.db.Send(ctx, session.ID, key, t.Text, inputs...); err != nil && receipt.Seq == 0 {
				_ = session.Delete(ctx) // it is empty, and its ID was never returned
			}
			return err
		})
	} else {
		err = s.retryWhileLeased(ctx, id, func() error {
			return s.withQueueSlot(ctx, c.token.Name, func() error {
				session, err := s.db.Load(ctx, id)
				if err == nil {
					err = ensureSnapshot(ctx, c.agent, session)
				}
				if err == nil {
					err = keepAttachments(ctx, c.agent, session, t.Attachments)
				}
				if err == nil {
					receipt, err = s.db.Send(ctx, id, key, t.Text+formatNewUploads(session), inputs...)
				}
				return err
			})
		})
	}
	if err == nil {
		s.publishChange(ctx, receipt.Session)
	}
	return receipt, err
}

func newStoppingError() error {
	return newAPIError(http.StatusServiceUnavailable, "stopping", "the server is stopping; try again")
}

// retryWhileLeased calls do, which takes the lease of an inactive session. It retries after ErrBusy for a few seconds,
// since a run that has just ended, or another request, may still hold the lease.
func (s *Server) retryWhileLeased(ctx context.Context, id string, do func() error) error {
	for wait := time.Millisecond; ; wait *= 2 {
		info, err := s.db.Info(ctx, id)
		if err != nil {
			return err
		}
		if isActive(info) {
			return errand.ErrBusy
		}
		if err := do(); !errors.Is(err, errand.ErrBusy) || wait > 2*time.Second {
			return err
		}
		time.Sleep(wait)
	}
}

func (s *Server) cancelTask(c *apiRequest) error {
	info, err := s.findSession(c)
	if err != nil {
		return err
	}
	ctx := context.WithoutCancel(c.Context())
	if err := s.db.Cancel(ctx, info.ID); err != nil {
		return err
	}
	s.log.Info("cancelled", "session", info.ID, "by", c.token.Name)
	s.publishChange(ctx, info.ID)
	return s.writeSession(c, http.StatusAccepted)
}

func (s *Server) deleteSession(c *apiRequest) error {
	session, err := s.findSession(c)
	if err != nil {
		return err
	}
	ctx := context.WithoutCancel(c.Context())
	err = s.retryWhileLeased(ctx, session.ID, func() error {
		s.idleSessions.remove(session.ID)
		return s.db.Delete(ctx, session.ID)
	})
	if err != nil {
		return err
	}
	s.log.Info("deleted", "session", session.ID, "by", c.token.Name)
	s.publishChange(ctx, session.ID)
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
