package space

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/errand/errand/internal/fetch"
)

const maxMessageBytes = 32 << 20

// An app is a client of Gradio's HTTP protocol.
type app struct {
	Options
	ref    ref
	client *http.Client
	config struct {
		Title, Version, Protocol string
		Prefix                   string `json:"api_prefix"`
		Dependencies             []dependency
		Components               []struct {
			ID     int
			Type   string
			Hidden bool `json:"skip_api"`
		}
	}
}

// A dependency ties a function to the components that it reads and writes.
type dependency struct {
	ID              *int // its position, if it has none
	Name            any  `json:"api_name"` // false if it has none
	Inputs, Outputs []int
}

func (a *app) url(path string) string { return a.ref.baseURL.JoinPath(a.config.Prefix, path).String() }

// describe returns the app's endpoints, of which there is at least one.
func (a *app) describe(ctx context.Context) (map[string]*endpoint, error) {
	err := fetch.Request{URL: a.url("config")}.Decode(ctx, a.client, &a.config)
	switch {
	case fetch.Status(err) == http.StatusUnauthorized:
		return nil, errors.New("the app requires a login, which is not supported")
	case err != nil:
		return nil, fmt.Errorf("no Gradio app answers there: %w", err)
	case !strings.HasPrefix(a.config.Protocol, "sse_v"):
		return nil, fmt.Errorf("the app's Gradio version %q is too old: use an app on Gradio 5 or 6", a.config.Version)
	}
	var info struct {
		Endpoints map[string]*endpoint `json:"named_endpoints"`
	}
	if err := (fetch.Request{URL: a.url("info")}).Decode(ctx, a.client, &info); err != nil {
		return nil, err
	}
	endpoints := map[string]*endpoint{}
	for i, d := range a.config.Dependencies {
		name, _ := d.Name.(string)
		if e := info.Endpoints["/"+name]; e != nil && endpoints[name] == nil {
			d.ID = cmp.Or(d.ID, &i)
			e.app, e.name, e.dependency = a, name, d
			endpoints[name] = e
		}
	}
	if len(endpoints) == 0 {
		return nil, errors.New("the app has no API endpoints")
	}
	return endpoints, nil
}

// isHiddenComponent reports whether a component, such as a State, has an index in a call's data but is absent from the API.
func (a *app) isHiddenComponent(id int) bool {
	for _, c := range a.config.Components {
		if c.ID == id {
			return c.Hidden || c.Type == "state"
		}
	}
	return false
}

// submit runs a function, in a session of its own. It goes by the queue, since the simpler /call route drops an error's text in Gradio 5.
func (a *app) submit(ctx context.Context, id int, data []any) ([]json.RawMessage, error) {
	session := rand.Text()
	join := fetch.Request{URL: a.url("queue/join"), JSON: map[string]any{"data": data, "fn_index": id, "session_hash": session}}
	if err := join.Decode(ctx, a.client, new(any)); err != nil {
		return nil, err
	}
	resp, err := fetch.Request{URL: a.url("queue/data") + "?session_hash=" + session}.Do(ctx, a.client)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, maxMessageBytes)
	for lines.Scan() {
		payload, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		var event struct {
			Msg, Message string
			Success      bool
			Output       struct {
				Data  []json.RawMessage
				Error any
			}
		}
		if !ok || json.Unmarshal(payload, &event) != nil {
			continue
		}
		switch {
		case event.Msg == "process_completed" && event.Success:
			return event.Output.Data, nil
		case event.Msg == "process_completed" || event.Msg == "unexpected_error":
			cause := cmp.Or(event.Message, "it does not say why; check the arguments")
			if event.Output.Error != nil {
				cause = fmt.Sprint(event.Output.Error)
			}
			return nil, fmt.Errorf("the app failed: %.2000s", cause)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("the app's result is over the limit of %d MiB", maxMessageBytes>>20)
	}
	return nil, errors.Join(errors.New("the app gave no result before the connection ended; it may have done the work"), lines.Err())
}
