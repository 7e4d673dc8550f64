// Package redact removes secrets from text: known credentials, and URLs such as those of webhooks and of some MCP servers.
package redact

import (
	"errors"
	"net/url"
	"strings"
)

// Parse parses an HTTP or HTTPS URL. The error does not include text.
func Parse(text string) (*url.URL, error) {
	endpoint, err := url.Parse(strings.TrimSpace(text))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("the URL is malformed; it must start with https:// or http:// and a host")
	}
	return endpoint, nil
}

// Redact replaces, in message, each component of endpoint or of a header value that has 8 or more bytes.
func Redact(message string, endpoint *url.URL, headers map[string]string) string {
	password, _ := endpoint.User.Password()
	parts := append(strings.Split(endpoint.EscapedPath()+"/"+endpoint.Path, "/"), endpoint.RawQuery, endpoint.User.Username(), password)
	for _, values := range endpoint.Query() {
		parts = append(parts, values...)
	}
	for _, value := range headers {
		parts = append(parts, strings.Fields(value)...)
	}
	for _, part := range parts {
		if len(part) >= 8 {
			message = strings.ReplaceAll(message, part, "…")
		}
	}
	return message
}
