package mcp_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/tools/mcp"
)

// An oauthFixture is an MCP server and its authorization server. Refresh tokens are single-use.
type oauthFixture struct {
	*httptest.Server
	mu                        sync.Mutex
	accessToken, refreshToken string
	issuedCount               int
	denyConsent               bool
	// revocationURL is the metadata's revocation_endpoint. onRevocation, if set, replaces the handler of /revoke.
	revocationURL string
	onRevocation  http.HandlerFunc
}

func newOAuthFixture(t *testing.T) *oauthFixture {
	f, mux := new(oauthFixture), http.NewServeMux()
	f.Server = httptest.NewServer(mux)
	f.revocationURL = f.URL + "/revoke"
	t.Cleanup(f.Close)
	writeJSON := func(w http.ResponseWriter, status int, format string, args ...any) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprintf(w, format, args...)
	}
	mux.HandleFunc("/.well-known/oauth-protected-resource/{path}", func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, 200, `{"resource":"%s/%s","authorization_servers":[%[1]q]}`, f.URL, r.PathValue("path"))
	})
	mux.HandleFunc("/.well-known/oauth-authorization-server", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, 200, `{"issuer":%q,"authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token",
			"registration_endpoint":"%[1]s/register","code_challenge_methods_supported":["S256"],"revocation_endpoint":%[2]q}`, f.URL, f.revocationURL)
	})
	mux.HandleFunc("POST /revoke", func(w http.ResponseWriter, r *http.Request) {
		if f.onRevocation != nil {
			f.onRevocation(w, r)
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		token := map[string]*string{"access_token": &f.accessToken, "refresh_token": &f.refreshToken}[r.PostFormValue("token_type_hint")]
		if r.PostFormValue("client_id") != "client" {
			writeJSON(w, 401, `{"error":"invalid_client"}`)
		} else if token != nil && *token == r.PostFormValue("token") {
			*token = "revoked"
		}
	})
	mux.HandleFunc("/register", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, 201, `{"client_id":"client","token_endpoint_auth_method":"none"}`)
	})
	mux.HandleFunc("/authorize", func(w http.ResponseWriter, r *http.Request) {
		query := url.Values{"state": {r.FormValue("state")}, "code": {"code"}}
		if f.denyConsent {
			query = url.Values{"state": query["state"], "error": {"access_denied"}}
		}
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+query.Encode(), http.StatusFound)
	})
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if !strings.HasPrefix(r.FormValue("resource"), f.URL) || r.FormValue("code") != "code" && r.FormValue("refresh_token") != f.refreshToken {
			writeJSON(w, 400, `{"error":"invalid_grant"}`)
			return
		}
		f.issuedCount++
		f.accessToken, f.refreshToken = fmt.Sprint("access-", f.issuedCount), fmt.Sprint("refresh-", f.issuedCount)
		writeJSON(w, 200, `{"access_token":%q,"refresh_token":%q,"token_type":"Bearer","expires_in":3600}`, f.accessToken, f.refreshToken)
	})
	server := newNonconformingServer(0)
	getServer := func(*http.Request) *sdk.Server { return server }
	streamable := sdk.NewStreamableHTTPHandler(getServer, nil)
	for path, handler := range map[string]http.Handler{"/mcp": streamable, "/other": streamable, "/sse": sdk.NewSSEHandler(getServer, nil)} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			f.mu.Lock()
			isValid := r.Header.Get("Authorization") == "Bearer "+f.accessToken
			if f.mu.Unlock(); !isValid {
				w.Header().Set("WWW-Authenticate", "Bearer")
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			handler.ServeHTTP(w, r)
		})
	}
	return f
}

func (f *oauthFixture) revoke(tokens ...*string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, token := range tokens {
		*token = "revoked"
	}
}

func assertNeedsLogin(t *testing.T, err error) {
	t.Helper()
	if rejection, ok := errors.AsType[*mcp.AuthError](err); !ok || !rejection.NeedsLogin {
		t.Fatalf("got %v, expected an AuthError with NeedsLogin", err)
	}
}

func TestLoginRefreshAndLogout(t *testing.T) {
	for _, path := range []string{"/mcp", "/sse"} {
		t.Run(path, func(t *testing.T) {
			f := newOAuthFixture(t)
			config := mcp.Config{URL: f.URL + path, TokenDir: filepath.Join(t.TempDir(), "tokens")}
			login := func() {
				if err := mcp.Login(t.Context(), mcp.LoginConfig{URL: config.URL, TokenDir: config.TokenDir, OpenBrowser: followRedirects}); err != nil {
					t.Fatal(err)
				}
			}
			_, err := mcp.Connect(t.Context(), config)
			assertNeedsLogin(t, err)
			login()
			assertPrivate(t, config.TokenDir)
			_, err = mcp.Connect(t.Context(), mcp.Config{URL: f.URL + "/other", TokenDir: config.TokenDir})
			assertNeedsLogin(t, err)

			clients := []*mcp.Client{connectClient(t, config), connectClient(t, config), connectClient(t, config)}
			f.revoke(&f.accessToken)
			var calls sync.WaitGroup
			for _, client := range clients {
				calls.Go(func() { assertOutput(t, callTool(t, client, "look", `{}`), false, "ahead") })
			}
			if calls.Wait(); f.issuedCount != 2 {
				t.Errorf("%d tokens were issued, expected one login and one refresh", f.issuedCount)
			}

			f.revoke(&f.accessToken, &f.refreshToken)
			_, err = clients[0].Tools[0].Run(t.Context(), json.RawMessage(`{}`))
			assertNeedsLogin(t, err)
			login()
			assertOutput(t, callTool(t, clients[0], "look", `{}`), false, "ahead")

			if deleted, err := mcp.Logout(t.Context(), config.URL, config.TokenDir); !deleted || err != nil {
				t.Fatalf("Logout returned %v, %v", deleted, err)
			}
			if f.accessToken != "revoked" || f.refreshToken != "revoked" {
				t.Errorf("the tokens are %q and %q after Logout, expected both revoked", f.accessToken, f.refreshToken)
			}
			_, err = mcp.Connect(t.Context(), config)
			assertNeedsLogin(t, err)
		})
	}
}

func assertPrivate(t *testing.T, directory string) {
	t.Helper()
	err := filepath.Walk(directory, func(path string, info fs.FileInfo, err error) error {
		if err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestLoginFailure(t *testing.T) {
	f := newOAuthFixture(t)
	f.denyConsent = true
	config := mcp.LoginConfig{URL: f.URL + "/mcp", TokenDir: t.TempDir(), OpenBrowser: func(authorizationURL string) error {
		page, _ := url.Parse(authorizationURL)
		return errors.Join(followRedirects(page.Query().Get("redirect_uri")+"?code=code&state=stale"), followRedirects(authorizationURL))
	}}
	if err := mcp.Login(t.Context(), config); err == nil || !strings.Contains(err.Error(), "access_denied") || f.issuedCount != 0 {
		t.Errorf("got %v and %d tokens", err, f.issuedCount)
	}
}

func TestLogoutDeletesTokensWhateverRevocationReturns(t *testing.T) {
	respond := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { http.Error(w, body+" "+r.PostFormValue("token"), status) }
	}
	for name, test := range map[string]struct {
		hasNoEndpoint bool
		clientSecret  string
		handler       http.HandlerFunc
		expectedError string
	}{
		"no endpoint":      {hasNoEndpoint: true, expectedError: mcp.ErrRevocationUnsupported.Error()},
		"unavailable":      {handler: respond(503, ""), expectedError: "revoke the refresh token: HTTP 503"},
		"unsupported type": {handler: respond(400, `{"error":"unsupported_token_type"}`), expectedError: "does not revoke this type"},
		"already revoked":  {handler: respond(400, `{"error":"invalid_token"}`)},
		"redirect":         {handler: http.RedirectHandler("/register", http.StatusTemporaryRedirect).ServeHTTP, expectedError: "HTTP 307"},
		"confidential client": {clientSecret: "a:b", handler: func(w http.ResponseWriter, r *http.Request) {
			if id, secret, _ := r.BasicAuth(); id != "client" || secret != "a%3Ab" || r.PostFormValue("client_secret") != "" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newOAuthFixture(t)
			if f.onRevocation = test.handler; test.hasNoEndpoint {
				f.revocationURL = ""
			}
			config := mcp.LoginConfig{URL: f.URL + "/mcp", TokenDir: t.TempDir(), OpenBrowser: followRedirects, ClientID: "client", ClientSecret: test.clientSecret}
			if err := mcp.Login(t.Context(), config); err != nil {
				t.Fatal(err)
			}
			deleted, err := mcp.Logout(t.Context(), config.URL, config.TokenDir)
			message := fmt.Sprint(err)
			if !deleted || !strings.Contains(message, cmp.Or(test.expectedError, "<nil>")) || strings.Contains(message, "refresh-1") {
				t.Errorf("got %v, %v, expected error %q", deleted, err, test.expectedError)
			}
			if deleted, err := mcp.Logout(t.Context(), config.URL, config.TokenDir); deleted || err != nil {
				t.Errorf("the second Logout returned %v, %v", deleted, err)
			}
		})
	}
}
