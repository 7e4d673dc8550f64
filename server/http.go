package server

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/store"
)

//go:embed openapi.yaml
var openAPI []byte

const (
	contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; connect-src 'self'; " +
		"font-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

	// bodyChunkTimeout bounds the time to receive or send each chunk of a body.
	bodyChunkTimeout = 30 * time.Second
	bodyChunkBytes   = 64 << 10
)

// An apiRequest is an HTTP request with its response writer and authenticated token.
type apiRequest struct {
	*http.Request
	w     http.ResponseWriter
	token Token
	agent *AgentConfig // of the request's session, once that is known
}

func (s *Server) registerRoutes() {
	s.routes = http.NewServeMux()
	on := func(pattern string, serve func(*apiRequest) error, roles ...Role) {
		s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			c := &apiRequest{Request: r, w: w}
			err := s.authorize(c, roles)
			if err == nil {
				err = serve(c)
			}
			s.writeError(c, err)
		})
	}
	on("GET /api/me", s.describeCaller, Operator, Client, Approver, Monitor)
	on("GET /api/sessions", s.listSessions, Operator, Client)
	on("POST /api/sessions", s.createSession, Operator, Client)
	on("GET /api/sessions/{id}", s.getSession, Operator, Client)
	on("DELETE /api/sessions/{id}", s.deleteSession, Operator, Client)
	on("POST /api/sessions/{id}/messages", s.sendMessage, Operator, Client)
	on("POST /api/sessions/{id}/steer", s.steerTask, Operator, Client)
	on("POST /api/sessions/{id}/cancel", s.cancelTask, Operator, Client)
	on("GET /api/sessions/{id}/events", s.streamEvents, Operator, Client)
	on("GET /api/sessions/{id}/files", s.listFiles, Operator, Client)
	on("GET /api/sessions/{id}/files/{path...}", s.downloadFile, Operator, Client)
	on("PUT /api/sessions/{id}/files/{path...}", s.uploadFile, Operator, Client)
	s.registerChatPageRoutes(on)
	on("GET /api/approvals", s.listApprovals, Operator, Approver, Client)
	on("GET /api/approvals/{id}/{place...}", s.getApproval, Operator, Approver, Client)
	on("POST /api/approvals/{id}/{place...}", s.decideApproval, Operator, Approver, Client)
	on("GET /v1/models", s.listModels, Operator, Client)
	on("GET /v1/models/{model...}", s.getModel, Operator, Client)
	on("POST /v1/chat/completions", s.createChatCompletion, Operator, Client)
	on("GET /metrics", s.writeMetrics, Operator, Monitor)
	on("GET /healthz", s.checkHealth)
	on("GET /openapi.json", describeAPI)
	on("/", s.serveFallback)
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	startTime, out := time.Now(), &responseWriter{ResponseWriter: w}
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	if r.ContentLength != 0 { // a body that no handler reads must not hold the connection either
		_ = http.NewResponseController(w).SetReadDeadline(startTime.Add(bodyChunkTimeout))
	}
	if err := s.checkHostAndOrigin(r); err != nil {
		s.writeError(&apiRequest{Request: r, w: out}, err)
	} else {
		s.routes.ServeHTTP(out, r)
	}
	out.extendDeadline() // for what is still buffered
	status := cmp.Or(out.status, http.StatusOK)
	s.metrics.requests.add(strconv.Itoa(status), 1)
	s.log.LogAttrs(r.Context(), slog.LevelDebug, "request",
		slog.String("route", r.Pattern), slog.Int("status", status), slog.Duration("took", time.Since(startTime)))
}

// authorize checks the request's token against roles. A route with nil roles is public.
func (s *Server) authorize(c *apiRequest, roles []Role) (err error) {
	if roles == nil {
		return nil
	}
	if c.token, err = s.authenticate(c.Request); err == nil && !slices.Contains(roles, c.token.Role) {
		return newAPIError(http.StatusForbidden, "wrong_role", "a token with the role %s cannot do this", c.token.Role)
	}
	return err
}

func (s *Server) serveFallback(c *apiRequest) error {
	api := strings.HasPrefix(c.URL.Path, "/api/") || strings.HasPrefix(c.URL.Path, "/v1/")
	if !api && (c.Method == http.MethodGet || c.Method == http.MethodHead) {
		s.config.Page.ServeHTTP(c.w, c.Request)
		return nil
	}
	allowed := slices.DeleteFunc([]string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete}, func(method string) bool {
		_, pattern := s.routes.Handler(&http.Request{Method: method, URL: c.URL})
		return pattern == "/"
	})
	if len(allowed) > 0 {
		c.w.Header().Set("Allow", strings.Join(allowed, ", "))
		return newAPIError(http.StatusMethodNotAllowed, "wrong_method", "this path takes %s", strings.Join(allowed, " or "))
	}
	return newAPIError(http.StatusNotFound, "not_found", "there is nothing at this path; /openapi.json lists what there is")
}

func (s *Server) describeCaller(c *apiRequest) error {
	var agents []object
	for _, agent := range s.agents {
		agents = append(agents, agent.describe())
	}
	return c.writeJSON(http.StatusOK, object{
		"name": c.token.Name, "role": c.token.Role, "agent": agents[0], "agents": agents,
		"uploads": s.agents[0].hasSessionDirectories(), "max_upload_bytes": s.config.MaxUploadBytes,
	})
}

func describeAPI(c *apiRequest) error {
	var document object
	if err := yaml.Unmarshal(openAPI, &document); err != nil {
		return err
	}
	return c.writeJSON(http.StatusOK, document)
}

type object = map[string]any

func (c *apiRequest) writeJSON(status int, value any) error {
	body, err := lenientjson.Marshal(value)
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_, _ = c.w.Write(append(body, '\n')) // an error means that the client disconnected
	return nil
}

// copyBody copies the request body to a writer, and fails if it exceeds limit bytes.
func (c *apiRequest) copyBody(to io.Writer, limit int64) (size int64, err error) {
	tooLarge := newAPIError(http.StatusRequestEntityTooLarge, "too_large", "the body is over the limit of %d bytes", limit)
	if c.ContentLength > limit {
		return 0, tooLarge
	}
	control := http.NewResponseController(c.w)
	buffer := make([]byte, min(bodyChunkBytes, uint64(c.ContentLength)|512))
	for {
		_ = control.SetReadDeadline(time.Now().Add(bodyChunkTimeout))
		n, err := c.Body.Read(buffer)
		if size += int64(n); size > limit {
			return size, tooLarge
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return size, err
		}
		switch {
		case err == io.EOF:
			_ = control.SetReadDeadline(time.Time{}) // or it would cancel a request that is answered slowly
			return size, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return size, newAPIError(http.StatusRequestTimeout, "too_slow", "the body stalled for %s", bodyChunkTimeout)
		case err != nil:
			return size, newInvalidRequestError("the request body ended unexpectedly")
		}
	}
}

// decodeBody unmarshals the JSON body into value, and returns the body. An empty body leaves value unchanged.
func (s *Server) decodeBody(c *apiRequest, value any, strict bool) ([]byte, error) {
	var buffer bytes.Buffer
	if _, err := c.copyBody(&buffer, s.config.MaxBodyBytes); err != nil {
		return nil, err
	}
	body := bytes.TrimSpace(bytes.TrimPrefix(buffer.Bytes(), []byte("\uFEFF")))
	if len(body) == 0 {
		return nil, nil
	}
	if !utf8.Valid(body) {
		return nil, newInvalidRequestError("the body is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	if strict {
		decoder.DisallowUnknownFields()
	}
	err := decoder.Decode(value)
	if typeError, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, newInvalidRequestError("%s cannot be a JSON %s; see /openapi.json", cmp.Or(typeError.Field, "the body"), typeError.Value)
	} else if err != nil {
		return nil, newInvalidRequestError("the body is not the JSON that /openapi.json describes: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if decoder.InputOffset() != int64(len(body)) {
		return nil, newInvalidRequestError("the body goes on after its JSON value")
	}
	return body, nil
}

// An apiError is the body of an error response, in the format that OpenAI's clients parse.
type apiError struct {
	status  int
	Message string `json:"message"`
	Type    string `json:"type"`
	Code    string `json:"code"`
}

func (r *apiError) Error() string { return r.Message }

func newAPIError(status int, code, format string, args ...any) *apiError {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return &apiError{status, fmt.Sprintf(format, args...), kind, code}
}

func newInvalidRequestError(format string, args ...any) error {
	return newAPIError(http.StatusBadRequest, "invalid", format, args...)
}

func (s *Server) toAPIError(c *apiRequest, err error) *apiError {
	if known, ok := errors.AsType[*apiError](err); ok {
		return known
	}
	switch {
	case errors.Is(err, store.ErrNotFound):
		return newAPIError(http.StatusNotFound, "not_found", "no such session")
	case errors.Is(err, store.ErrBadPage), errors.Is(err, errand.ErrInvalidDecision):
		return newAPIError(http.StatusBadRequest, "invalid", "%s", err)
	case errors.Is(err, store.ErrKeyDiffers):
		return newAPIError(http.StatusUnprocessableEntity, "key_reused", "%s", err)
	case errors.Is(err, syscall.ENOSPC):
		s.log.Error("request failed", "route", c.Pattern, "error", err)
		return newAPIError(http.StatusInsufficientStorage, "disk_full", "the server's disk is full; deleting sessions frees space")
	case errors.Is(err, errand.ErrBusy):
		return newAPIError(http.StatusConflict, "busy", "the session is queued or running: wait for its task to end, or cancel it")
	case errors.Is(err, errand.ErrPaused):
		return newAPIError(http.StatusConflict, "paused", "%s", err)
	case errors.Is(err, errand.ErrDecided):
		return newAPIError(http.StatusConflict, "decided", "%s", err)
	}
	s.log.Error("request failed", "route", c.Pattern, "error", err)
	if c.token.Role == Operator {
		return newAPIError(http.StatusInternalServerError, "internal", "%s", err)
	}
	return newAPIError(http.StatusInternalServerError, "internal", "the server failed; its log says why")
}

func (s *Server) writeError(c *apiRequest, err error) {
	if err == nil || errors.Is(err, context.Canceled) && c.Context().Err() != nil {
		return
	}
	apiErr := s.toAPIError(c, err)
	switch apiErr.status {
	case http.StatusUnauthorized:
		c.w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.w.Header().Set("Retry-After", "2")
	}
	_ = c.writeJSON(apiErr.status, object{"error": apiErr})
}

// A responseWriter records the status code, and sets a write deadline for each chunk.
type responseWriter struct {
	http.ResponseWriter
	status int
}

func (r *responseWriter) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *responseWriter) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *responseWriter) Write(data []byte) (written int, err error) {
	for part := range slices.Chunk(data, bodyChunkBytes) {
		r.extendDeadline()
		n, err := r.ResponseWriter.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (r *responseWriter) extendDeadline() {
	_ = http.NewResponseController(r.ResponseWriter).SetWriteDeadline(time.Now().Add(bodyChunkTimeout))
}
