package mcp

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/errand/errand/internal/redact"
)

// An AuthError reports that a server rejected a request for its credentials, before executing it.
type AuthError struct {
	// StatusCode is 401 or 403.
	StatusCode int
	// NeedsLogin reports that [Login] may resolve the error: the token is missing or revoked, or lacks a scope.
	NeedsLogin bool

	redactedURL string
	challenge   []string
}

func (e *AuthError) Error() string {
	if e.NeedsLogin {
		return fmt.Sprintf("HTTP %d; sign in with `errand login %s`, or set headers in an agent file", e.StatusCode, e.redactedURL)
	}
	return fmt.Sprintf("HTTP %d; the credentials are invalid or do not permit this request", e.StatusCode)
}

// A headerTransport adds the configured headers and the stored access token to each request, and rejects a request to any other host.
type headerTransport struct {
	endpoint *url.URL
	headers  map[string]string
	tokens   tokenFile // "" without Config.TokenDir

	lastToken     atomic.Pointer[string]
	lastRejection atomic.Pointer[AuthError]
}

func (t *headerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if to := request.URL; !strings.EqualFold(to.Host, t.endpoint.Host) || to.Scheme != t.endpoint.Scheme && to.Scheme != "https" {
		return nil, fmt.Errorf("the server redirects to %s://%s; configure that URL if you trust it", to.Scheme, cmp.Or(to.Host, "(no host)"))
	}
	request = request.Clone(request.Context())
	for name, value := range t.headers {
		request.Header.Set(name, value)
	}
	usesOAuth := request.Header.Get("Authorization") == ""
	send := http.DefaultTransport.RoundTrip
	if usesOAuth && t.tokens != "" {
		send = t.sendWithToken
	}
	response, err := send(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		_ = response.Body.Close()
		return nil, t.recordRejection(request, response, usesOAuth)
	}
	if !isEventStream(response) {
		response.Body = http.MaxBytesReader(nil, response.Body, maxMessageBytes)
	}
	return response, nil
}

// sendWithToken sends request with the stored access token. After HTTP 401 it retries once, if there is a newer token.
func (t *headerTransport) sendWithToken(request *http.Request) (*http.Response, error) {
	send := func(request *http.Request, token string) (*http.Response, error) {
		if token != "" {
			t.lastToken.Store(&token)
			request.Header.Set("Authorization", "Bearer "+token)
		}
		return http.DefaultTransport.RoundTrip(request)
	}
	token, err := t.tokens.getAccessToken(request.Context(), "")
	if err != nil {
		return nil, err
	}
	response, err := send(request, token)
	if err != nil || response.StatusCode != http.StatusUnauthorized || token == "" {
		return response, err
	}
	refreshed, err := t.tokens.getAccessToken(request.Context(), token)
	if err == nil && (refreshed == "" || refreshed == token) {
		return response, nil
	}
	_ = response.Body.Close()
	retry := request.Clone(request.Context())
	if err == nil && request.GetBody != nil {
		retry.Body, err = request.GetBody()
	}
	if err != nil {
		return nil, err
	}
	return send(retry, refreshed)
}

// recordRejection returns the error for a 401 or 403 response, and stores its challenge for the next [Login].
func (t *headerTransport) recordRejection(request *http.Request, response *http.Response, usesOAuth bool) *AuthError {
	challenge := response.Header.Values("WWW-Authenticate")
	parsed, _ := oauthex.ParseWWWAuthenticate(challenge) // a malformed header names no scope
	lacksScope := slices.ContainsFunc(parsed, func(c oauthex.Challenge) bool { return c.Params["error"] == "insufficient_scope" })
	rejection := &AuthError{
		StatusCode: response.StatusCode, NeedsLogin: usesOAuth && (response.StatusCode == http.StatusUnauthorized || lacksScope),
		redactedURL: t.redact(t.endpoint.Redacted()), challenge: challenge,
	}
	if rejection.NeedsLogin && t.tokens != "" && len(challenge) > 0 {
		// If this fails, Login uses the challenge of its own first request, and reports that it cannot store tokens.
		_ = t.tokens.update(request.Context(), func(stored *credentials) error { stored.Challenge = challenge; return nil })
	}
	t.lastRejection.Store(rejection)
	return rejection
}

func (t *headerTransport) redact(message string) string {
	if token := t.lastToken.Load(); token != nil {
		message = strings.ReplaceAll(message, *token, "…")
	}
	return redact.Redact(message, t.endpoint, t.headers)
}
