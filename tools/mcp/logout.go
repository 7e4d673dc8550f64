package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/errand/errand/internal/redact"
)

// maxOAuthResponseBytes is the SDK's limit on an authorization server's metadata.
const maxOAuthResponseBytes = 1 << 20

// ErrRevocationUnsupported reports that an authorization server's metadata had no revocation endpoint at login.
var ErrRevocationUnsupported = errors.New("the authorization server has no revocation endpoint")

// Logout deletes the tokens that [Login] stored in tokenDir for serverURL, and then revokes them (RFC 7009).
// If deleted is true, an error means that the tokens are no longer stored but may still be valid.
func Logout(ctx context.Context, serverURL, tokenDir string) (deleted bool, err error) {
	endpoint, err := redact.Parse(serverURL)
	if err != nil {
		return false, err
	}
	stored, err := newTokenFile(tokenDir, endpoint).remove(ctx)
	if err != nil || stored.Token == nil {
		return false, err
	}
	return true, stored.revokeTokens(ctx)
}

// revokeTokens revokes both tokens, since RFC 7009 does not require that revoking one invalidates the other.
func (c *credentials) revokeTokens(ctx context.Context) error {
	if c.RevocationURL == "" {
		return ErrRevocationUnsupported
	}
	endpoint, err := redact.Parse(c.RevocationURL)
	if err != nil || !isSecureEndpoint(endpoint) {
		return errors.New("revoke the tokens: the revocation endpoint is not an https:// URL")
	}
	var refreshErr, accessErr error
	if c.Token.RefreshToken != "" {
		if err := c.revokeToken(ctx, c.Token.RefreshToken, "refresh_token"); err != nil {
			refreshErr = fmt.Errorf("revoke the refresh token: %w", err)
		}
	}
	if c.Token.Expiry.IsZero() || time.Now().Before(c.Token.Expiry) {
		if err := c.revokeToken(ctx, c.Token.AccessToken, "access_token"); err != nil {
			accessErr = fmt.Errorf("revoke the access token: %w", err)
		}
	}
	return errors.Join(refreshErr, accessErr)
}

// revokeToken authenticates the client as the token endpoint requires. Its errors do not include token.
func (c *credentials) revokeToken(ctx context.Context, token, typeHint string) error {
	form := url.Values{"token": {token}, "token_type_hint": {typeHint}}
	usesBasicAuth := c.ClientSecret != "" && c.AuthStyle != oauth2.AuthStyleInParams
	if !usesBasicAuth {
		form.Set("client_id", c.ClientID)
		if c.ClientSecret != "" {
			form.Set("client_secret", c.ClientSecret)
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.RevocationURL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if usesBasicAuth {
		request.SetBasicAuth(url.QueryEscape(c.ClientID), url.QueryEscape(c.ClientSecret)) // RFC 6749, section 2.3.1
	}
	response, err := newTokenClient().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var failure struct{ Error string }
	_ = json.NewDecoder(io.LimitReader(response.Body, maxOAuthResponseBytes)).Decode(&failure) // the body is optional
	switch {
	case response.StatusCode/100 == 2:
		return nil
	case failure.Error == "invalid_token" && response.StatusCode == http.StatusBadRequest: // instead of 200, for one that is already revoked
		return nil
	case failure.Error == "unsupported_token_type":
		return errors.New("the authorization server does not revoke this type of token")
	}
	return fmt.Errorf("HTTP %d from the authorization server", response.StatusCode)
}

// A metadataRecorder is the HTTP transport of a login. It records the authorization server's metadata,
// which the SDK fetches and validates but does not expose.
type metadataRecorder struct {
	revocationURLByTokenURL map[string]string
}

func (m metadataRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil || request.Method != http.MethodGet || response.StatusCode != http.StatusOK {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxOAuthResponseBytes))
	if err != nil {
		return nil, err
	}
	var metadata oauthex.AuthServerMeta
	if json.Unmarshal(body, &metadata) == nil {
		m.revocationURLByTokenURL[metadata.TokenEndpoint] = metadata.RevocationEndpoint
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}
