// Package provider holds the settings and the error type that the protocol packages share.
package provider

import (
	"net/http"
	"strconv"
	"time"
)

// Config says where a model is served and how to ask it. Only Model is required.
// A setting that is left zero is not sent, unless the protocol demands it.
type Config struct {
	Model   string // the name that the server knows it by
	Name    string // the "provider/name" in errors and in Message.Author; by default the protocol's vendor and Model
	APIBase string // by default the address of the protocol's vendor
	APIKey  string
	KeyHint string // tells the user what to do when the server refuses the key

	Temperature     *float64
	MaxOutputTokens int
	ReasoningEffort string // such as none, low, medium or high
	ContextWindow   int    // in tokens

	// SchemaWithTools sends errand.Request.AnswerSchema in a request that has tools.
	// It is off by default, because servers that enforce a schema with a grammar then allow no tool call.
	SchemaWithTools bool

	// Headers are added to each request, and replace Errand's own.
	Headers map[string]string
	// ExtraBody is merged into each request's JSON, object by object. A nil value removes a field.
	ExtraBody map[string]any

	Timeout    time.Duration // without data from the server; by default 10 minutes
	Tries      int           // of a request that fails with a transient error; by default 5
	HTTPClient *http.Client  // its redirect policy is replaced
}

// An Error is a request's failure. It never holds the API key.
type Error struct {
	Model       string // provider/name
	Status      int    // the HTTP status, or zero
	Message     string // the server's error message, or a description of the cause
	Remediation string
	Transient   bool  // a later attempt may succeed
	Err         error // such as errand.ErrContextFull or a network error; often nil
}

func (e *Error) Error() string {
	s := e.Model + ": " + e.Message
	if e.Status != 0 {
		s += " (HTTP " + strconv.Itoa(e.Status) + ")"
	}
	if e.Remediation != "" {
		s += "; " + e.Remediation
	}
	return s
}

func (e *Error) Unwrap() error { return e.Err }
