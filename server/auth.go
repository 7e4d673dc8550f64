package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Token authenticates a caller. Its Name owns the sessions that it starts, and is logged with its decisions.
type Token struct {
	Name   string
	Role   Role
	Secret string
}

// A Role says what a token may do.
type Role string

// The roles.
const (
	Operator Role = "operator" // everything
	Client   Role = "client"   // its own sessions, in which it answers questions but approves nothing
	Approver Role = "approver" // the inbox
	Monitor  Role = "monitor"  // the metrics
)

// ParseTokens reads tokens written as NAME:ROLE:SECRET, with commas or line breaks between them.
func ParseTokens(text string) ([]Token, error) {
	var tokens []Token
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		parts := strings.SplitN(entry, ":", 3)
		if len(parts) != 3 {
			return nil, fmt.Errorf("token %d is not written as NAME:ROLE:SECRET", len(tokens)+1)
		}
		tokens = append(tokens, Token{strings.TrimSpace(parts[0]), Role(strings.TrimSpace(parts[1])), strings.TrimSpace(parts[2])})
	}
	if tokens == nil {
		return nil, nil
	}
	return tokens, validateTokens(tokens)
}

// validateTokens identifies an invalid token by its index, since any of its fields may hold a misplaced secret.
func validateTokens(tokens []Token) error {
	if len(tokens) == 0 {
		return errors.New("the server needs at least one token")
	}
	for i, token := range tokens {
		var problem string
		switch {
		case token.Name == "" || !utf8.ValidString(token.Name) || strings.ContainsFunc(token.Name, unicode.IsControl):
			problem = "needs a name, without control characters"
		case !slices.Contains([]Role{Operator, Client, Approver, Monitor}, token.Role):
			problem = "needs one of the roles operator, client, approver and monitor"
		case token.Secret == "" || strings.ContainsFunc(token.Secret, func(r rune) bool { return r <= ' ' || r > '~' }):
			problem = "needs a secret of ASCII letters, digits or punctuation, without spaces"
		case slices.ContainsFunc(tokens[:i], func(other Token) bool { return other.Secret == token.Secret }):
			problem = "has the same secret as another"
		default:
			continue
		}
		return fmt.Errorf("token %d %s", i+1, problem)
	}
	return nil
}

func (s *Server) authenticate(r *http.Request) (Token, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	givenDigest := sha256.Sum256([]byte(strings.TrimSpace(secret)))
	for _, token := range s.config.Tokens {
		known := sha256.Sum256([]byte(token.Secret))
		if subtle.ConstantTimeCompare(givenDigest[:], known[:]) == 1 && strings.EqualFold(scheme, "Bearer") {
			return token, nil
		}
	}
	return Token{}, newAPIError(http.StatusUnauthorized, "invalid_api_key", "send a valid token, as the header Authorization: Bearer TOKEN")
}

// checkHostAndOrigin rejects cross-origin requests and DNS rebinding.
func (s *Server) checkHostAndOrigin(r *http.Request) error {
	host := parseHostname(r.Host)
	if _, err := netip.ParseAddr(host); err != nil && host != "localhost" && !s.isListedHost(host) {
		return newAPIError(http.StatusForbidden, "wrong_host", "this server does not answer to the name %q; add it with --host, or to Config.Hosts", host)
	}
	origin := r.Header.Get("Origin")
	if origin == "" {
		return nil
	}
	// A proxy may have rewritten Host, which leaves the listed name in Origin alone.
	from, err := url.Parse(origin)
	if err != nil || from.Host == "" || !strings.EqualFold(from.Host, r.Host) && (s.isListedHost(host) || !s.isListedHost(parseHostname(from.Host))) {
		return newAPIError(http.StatusForbidden, "wrong_origin", "requests from the pages of other sites are refused")
	}
	return nil
}

func (s *Server) isListedHost(host string) bool {
	return slices.ContainsFunc(s.config.Hosts, func(name string) bool { return parseHostname(name) == host })
}

func parseHostname(hostPort string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: hostPort}).Hostname(), "."))
}
