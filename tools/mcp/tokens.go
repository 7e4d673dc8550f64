package mcp

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// TokenDirName is the subdirectory of Errand's home directory that the command and agent files use as [Config.TokenDir].
const TokenDirName = "mcp-tokens"

// oauthTimeout bounds one request to an authorization server.
const oauthTimeout = 30 * time.Second

// credentials are what is stored for one MCP server. The client's id and secret are sent only to TokenURL and RevocationURL,
// the endpoints of the authorization server that they were used with at login.
type credentials struct {
	Resource      string           `json:"resource,omitempty"`
	ClientID      string           `json:"client_id,omitempty"`
	ClientSecret  string           `json:"client_secret,omitempty"`
	TokenURL      string           `json:"token_url,omitempty"`
	RevocationURL string           `json:"revocation_url,omitempty"`
	AuthStyle     oauth2.AuthStyle `json:"auth_style,omitempty"`
	Token         *oauth2.Token    `json:"token,omitempty"`
	Scopes        []string         `json:"scopes,omitempty"`
	// Challenge holds the WWW-Authenticate headers of the latest rejected request, which name the scopes for the next login.
	Challenge []string `json:"challenge,omitempty"`
}

// A tokenFile is the path of one server's credentials. Several processes may use it at the same time.
type tokenFile string

// newTokenFile names the file by a hash of the whole endpoint, so a token never goes to another path or tenant on the same host.
func newTokenFile(directory string, endpoint *url.URL) tokenFile {
	canonical := endpoint.Scheme + "://" + strings.ToLower(endpoint.Host) + strings.TrimSuffix(endpoint.EscapedPath(), "/") + "?" + endpoint.RawQuery
	return tokenFile(filepath.Join(directory, fmt.Sprintf("%x.json", sha256.Sum256([]byte(canonical)))))
}

// read returns zero credentials if the file does not exist or is not valid JSON. Either way the remedy is a new login.
func (f tokenFile) read() (stored credentials, err error) {
	data, err := os.ReadFile(string(f))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return stored, fmt.Errorf("read MCP tokens: %w", err)
	}
	if json.Unmarshal(data, &stored) != nil {
		stored = credentials{}
	}
	return stored, nil
}

// acquireLock excludes other writers until the caller closes the lock.
func (f tokenFile) acquireLock(ctx context.Context) (*flock.Flock, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*oauthTimeout)
	defer cancel()
	lock := flock.New(string(f) + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	return lock, nil
}

// remove deletes the file and returns its content. It waits for a refresh in progress, which would otherwise store the file again.
func (f tokenFile) remove(ctx context.Context) (credentials, error) {
	if _, err := os.Lstat(string(f)); errors.Is(err, fs.ErrNotExist) {
		return credentials{}, nil
	}
	lock, err := f.acquireLock(ctx)
	if err != nil {
		return credentials{}, err
	}
	defer lock.Close()
	stored, _ := f.read() // an unreadable file is deleted too
	if err := os.Remove(string(f)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return credentials{}, fmt.Errorf("delete MCP tokens: %w", err)
	}
	return stored, nil
}

// update applies modify under a file lock, and replaces the file atomically. Only the owner can read it.
func (f tokenFile) update(ctx context.Context, modify func(*credentials) error) error {
	directory := filepath.Dir(string(f))
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return fmt.Errorf("store MCP tokens: %w", err)
	}
	lock, err := f.acquireLock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	stored, err := f.read()
	if err == nil {
		err = modify(&stored)
	}
	if err != nil {
		return err
	}
	temporary, err := os.CreateTemp(directory, "*.tmp")
	if err == nil {
		defer os.Remove(temporary.Name())
		err = errors.Join(json.NewEncoder(temporary).Encode(stored), temporary.Sync(), temporary.Close())
	}
	if err == nil {
		err = os.Rename(temporary.Name(), string(f))
	}
	if err != nil {
		return fmt.Errorf("store MCP tokens: %w", err)
	}
	return nil
}

// getAccessToken returns the access token, or "" if there is none. It first refreshes a token that has expired or equals rejected.
func (f tokenFile) getAccessToken(ctx context.Context, rejected string) (string, error) {
	needsRefresh := func(stored *credentials) bool {
		return stored.Token != nil && stored.Token.RefreshToken != "" && (!stored.Token.Valid() || stored.Token.AccessToken == rejected)
	}
	current, err := f.read()
	if err == nil && needsRefresh(&current) {
		// A refresh token may be single-use, so another process must not send it too, and its successor must be stored.
		err = f.update(ctx, func(stored *credentials) (err error) {
			if needsRefresh(stored) {
				err = stored.refresh(context.WithoutCancel(ctx))
			}
			current = *stored
			return err
		})
	}
	if err != nil || current.Token == nil {
		return "", err
	}
	return current.Token.AccessToken, nil
}

// refresh replaces Token, or sets it to nil if the authorization server has revoked the grant or the client.
func (c *credentials) refresh(ctx context.Context) error {
	// Unlike oauth2.Config, this type can send the resource parameter, which MCP requires in every token request.
	request := clientcredentials.Config{
		ClientID: c.ClientID, ClientSecret: c.ClientSecret, TokenURL: c.TokenURL, AuthStyle: c.AuthStyle,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {c.Token.RefreshToken}, "resource": {c.Resource}},
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, newTokenClient()))
	if failure, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		if status := failure.Response.StatusCode; failure.ErrorCode != "invalid_grant" && status != http.StatusBadRequest && status != http.StatusUnauthorized {
			return fmt.Errorf("refresh the access token: HTTP %d from the authorization server", status) // the body may repeat a token
		}
	} else if err != nil {
		return fmt.Errorf("refresh the access token: %w", err)
	}
	c.Token = token
	return nil
}

// newTokenClient returns a client that follows no redirect, for requests whose body holds a token.
func newTokenClient() *http.Client {
	return &http.Client{Timeout: oauthTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}
