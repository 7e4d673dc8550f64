package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/errand/errand/internal/fetch"
)

const (
	hubHost     = "huggingface.co"
	spaceDomain = ".hf.space"
	wakeTimeout = 5 * time.Minute
)

func (a *app) token() string {
	return strings.TrimSpace(cmp.Or(a.Getenv("HF_TOKEN"), a.Getenv("HF_API_KEY")))
}

// tokenTransport adds the token to requests for one host, if that is Hugging Face's own. Being a transport, it checks each redirect separately.
type tokenTransport struct {
	next        http.RoundTripper
	token, host string
}

func (t tokenTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.token != "" && req.URL.Scheme == "https" && req.URL.Host == t.host {
		req = req.Clone(req.Context())
		if t.host == hubHost {
			req.Header.Set("Authorization", "Bearer "+t.token)
		} else if strings.HasSuffix(t.host, spaceDomain) {
			req.Header.Set("X-HF-Authorization", "Bearer "+t.token) // as Gradio's own client does
		}
	}
	return t.next.RoundTrip(req)
}

type spaceStatus struct {
	Host, SDK string
	Runtime   struct{ Stage, ErrorMessage string }
}

// wake returns a Space's address once it runs.
func (a *app) wake(ctx context.Context) (*url.URL, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, wakeTimeout, fmt.Errorf("it did not start within %s; try again later", wakeTimeout))
	defer cancel()
	hub := fetch.Service()
	defer hub.CloseIdleConnections()
	client := *hub
	client.Transport = tokenTransport{hub.Transport, a.token(), hubHost}
	for delay, first := 250*time.Millisecond, true; ; delay, first = min(2*delay, 5*time.Second), false {
		status, err := a.fetchStatus(ctx, &client)
		if err != nil {
			return nil, err
		}
		address, err := url.Parse(status.Host)
		if err != nil || address.Host == "" {
			return nil, fmt.Errorf("the hub gives no address for it (%q)", status.Host)
		}
		if strings.HasPrefix(status.Runtime.Stage, "RUNNING") {
			return address, nil
		}
		if first {
			a.Notice(fmt.Sprintf("%s is not running yet (%s). Waiting for it, up to %s.", a.ref, strings.ToLower(status.Runtime.Stage), wakeTimeout))
		}
		if status.Runtime.Stage == "SLEEPING" || status.Runtime.Stage == "STOPPED" {
			sendWakeRequest(ctx, &http.Client{Transport: tokenTransport{hub.Transport, a.token(), address.Host}, CheckRedirect: hub.CheckRedirect}, status.Host)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(delay):
		}
	}
}

// sendWakeRequest wakes a Space; the response is ignored.
func sendWakeRequest(ctx context.Context, client *http.Client, address string) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if resp, err := (fetch.Request{URL: address}).Do(ctx, client); err == nil {
		resp.Body.Close()
	}
}

// fetchStatus asks the hub about the Space, and fails if that cannot be used.
func (a *app) fetchStatus(ctx context.Context, client *http.Client) (status spaceStatus, err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	hub := strings.TrimRight(cmp.Or(a.Getenv("HF_ENDPOINT"), "https://"+hubHost), "/")
	err = fetch.Request{URL: hub + "/api/spaces/" + a.ref.id}.Decode(ctx, client, &status)
	switch code, stage := fetch.Status(err), status.Runtime.Stage; {
	case code == http.StatusNotFound || code == http.StatusUnauthorized:
		err = errors.New("it was not found: check its name or, if it is private, HF_TOKEN")
	case err != nil:
	case status.SDK != "" && status.SDK != "gradio" && status.SDK != "docker":
		err = fmt.Errorf("it is a %s app, and only Gradio apps can be tools", status.SDK)
	case stage == "PAUSED":
		err = errors.New("it is paused (PAUSED): its owner must restart it, or you can duplicate it")
	case strings.HasSuffix(stage, "_ERROR") || stage == "NO_APP_FILE" || stage == "DELETING":
		err = fmt.Errorf("it is broken (%s), and only its owner can fix it: use another Space", stage)
		if message := strings.TrimSpace(status.Runtime.ErrorMessage); message != "" {
			err = fmt.Errorf("%w. Its last error: %.300q", err, message[strings.LastIndexByte(message, '\n')+1:])
		}
	}
	return status, err
}
