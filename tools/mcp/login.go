package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/errand/errand/internal/readable"
	"github.com/errand/errand/internal/redact"
	"github.com/errand/errand/internal/truncate"
)

const loginTimeout = 10 * time.Minute

// LoginConfig configures [Login].
type LoginConfig struct {
	// URL and TokenDir are as in [Config]. Both are required.
	URL, TokenDir string
	// OpenBrowser shows the authorization page to the user. It is required, and need not wait for the user.
	OpenBrowser func(authorizationURL string) error
	// ClientID is the id of a pre-registered client, or the HTTPS URL of a client metadata document.
	// If it is empty, a client is registered dynamically.
	ClientID, ClientSecret string
	// Port is that of the redirect URI, http://127.0.0.1:Port/callback. Zero selects a free port.
	Port int
}

// Login signs in to a server with OAuth's authorization code flow, and stores the tokens in TokenDir. It times out after ten minutes.
// It requests the scopes of the previous login, and those that the server has since demanded.
func Login(ctx context.Context, config LoginConfig) error {
	endpoint, err := redact.Parse(config.URL)
	if err != nil {
		return err
	}
	if !isSecureEndpoint(endpoint) {
		return fmt.Errorf("sign in to %s: tokens would be sent unencrypted; use an https:// URL", endpoint.Host)
	}
	if config.TokenDir == "" || config.OpenBrowser == nil {
		return errors.New("LoginConfig needs TokenDir and OpenBrowser")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, loginTimeout, fmt.Errorf("timed out after %s", loginTimeout))
	defer cancel()
	flow := &loginFlow{LoginConfig: config, file: newTokenFile(config.TokenDir, endpoint), metadata: metadataRecorder{map[string]string{}}}
	if err := flow.authorize(ctx); ctx.Err() != nil && err != nil {
		return fmt.Errorf("sign in to %s: %w", endpoint.Host, context.Cause(ctx))
	} else if err != nil {
		return fmt.Errorf("sign in to %s: %s", endpoint.Host, readable.Line(truncate.Chars(redact.Redact(err.Error(), endpoint, nil), 600)))
	}
	return nil
}

// isSecureEndpoint reports whether a token can be sent to endpoint: over HTTPS, or to a loopback address.
func isSecureEndpoint(endpoint *url.URL) bool {
	host := endpoint.Hostname()
	return endpoint.Scheme == "https" || host == "localhost" || net.ParseIP(host).IsLoopback()
}

// A loginFlow is the state of one call of Login.
type loginFlow struct {
	LoginConfig
	file     tokenFile
	metadata metadataRecorder
	listener net.Listener
	resource string // the resource parameter of the authorization request
}

func (f *loginFlow) authorize(ctx context.Context) error {
	previous, err := f.file.read()
	if err != nil {
		return err
	}
	challenge := previous.Challenge
	if challenge == nil {
		if challenge, err = fetchChallenge(ctx, f.URL); err != nil {
			return err
		}
	}
	if f.listener, err = net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(f.Port))); err != nil {
		return err
	}
	defer f.listener.Close()
	handler, err := auth.NewAuthorizationCodeHandler(f.buildHandlerConfig(previous.Scopes))
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSpace(f.URL), nil)
	if err != nil {
		return err
	}
	err = handler.Authorize(ctx, request, &http.Response{StatusCode: http.StatusUnauthorized, Header: http.Header{"Www-Authenticate": challenge}, Body: http.NoBody})
	if err != nil && f.resource == "" && f.ClientID == "" {
		return fmt.Errorf("%w; if the server supports OAuth but not dynamic registration, register a client and pass its id", err)
	}
	return err
}

// fetchChallenge connects without credentials. It returns nil if the server accepts that, as one that protects only some tools does.
func fetchChallenge(ctx context.Context, serverURL string) ([]string, error) {
	client, err := Connect(ctx, Config{URL: serverURL})
	if rejection, ok := errors.AsType[*AuthError](err); ok {
		return rejection.challenge, nil
	} else if err != nil {
		return nil, err
	}
	return nil, client.Close()
}

func (f *loginFlow) buildHandlerConfig(previousScopes []string) *auth.AuthorizationCodeHandlerConfig {
	config := &auth.AuthorizationCodeHandlerConfig{
		RedirectURL:              "http://" + f.listener.Addr().String() + "/callback",
		AuthorizationCodeFetcher: f.fetchCode,
		RequestRefreshToken:      true,
		AcceptUnadvertisedIss:    true, // it must still equal the issuer
		Client:                   &http.Client{Timeout: oauthTimeout, Transport: f.metadata},
		NewTokenSource:           f.storeToken,
		ScopeFilter: func(required []string) []string {
			// The handler adds offline_access if the authorization server still supports it.
			previous := slices.DeleteFunc(previousScopes, func(scope string) bool { return scope == "offline_access" || slices.Contains(required, scope) })
			return slices.Concat(previous, required)
		},
	}
	if f.ClientID == "" {
		config.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "Errand", RedirectURIs: []string{config.RedirectURL}, TokenEndpointAuthMethod: "none",
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		}}
		return config
	}
	config.PreregisteredClient = &oauthex.ClientCredentials{ClientID: f.ClientID}
	if f.ClientSecret != "" {
		config.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: f.ClientSecret}
	} else if strings.HasPrefix(f.ClientID, "https://") {
		config.ClientIDMetadataDocumentConfig = &auth.ClientIDMetadataDocumentConfig{URL: f.ClientID}
	}
	return config
}

// fetchCode opens the authorization page, and waits for the redirect that has the request's state parameter.
func (f *loginFlow) fetchCode(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
	page, err := redact.Parse(args.URL) // other schemes could start a local application
	if err != nil {
		return nil, fmt.Errorf("authorization endpoint: %w", err)
	}
	state, redirects := page.Query().Get("state"), make(chan url.Values, 1)
	f.resource = page.Query().Get("resource")
	server := &http.Server{ReadHeaderTimeout: oauthTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/callback" || r.URL.Query().Get("state") != state {
			http.Error(w, "This request does not belong to the current sign-in.", http.StatusBadRequest)
			return
		}
		const body = "You can close this page. Errand shows the result in the terminal.\n"
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = io.WriteString(w, body)
		_ = http.NewResponseController(w).Flush() // before the server is closed
		select {
		case redirects <- r.URL.Query():
		default:
		}
	})}
	go func() { _ = server.Serve(f.listener) }()
	defer server.Close()
	if err := f.OpenBrowser(page.String()); err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case query := <-redirects:
		if query.Get("code") == "" {
			return nil, fmt.Errorf("authorization failed with error %.80q", cmp.Or(query.Get("error"), "missing code"))
		}
		return &auth.AuthorizationResult{Code: query.Get("code"), State: state, Iss: query.Get("iss")}, nil
	}
}

func (f *loginFlow) storeToken(ctx context.Context, config *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
	return oauth2.StaticTokenSource(token), f.file.update(ctx, func(stored *credentials) error {
		*stored = credentials{
			Resource: f.resource, ClientID: config.ClientID, ClientSecret: config.ClientSecret,
			TokenURL: config.Endpoint.TokenURL, AuthStyle: config.Endpoint.AuthStyle, Token: token, Scopes: config.Scopes,
			RevocationURL: f.metadata.revocationURLByTokenURL[config.Endpoint.TokenURL],
		}
		return nil
	})
}
