package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand/internal/retryafter"
)

const (
	maxAttempts     = 5
	maxListingBytes = 16 << 20 // bytes in one page of a repository's listing
	maxPages        = 20
	maxRedirects    = 10
	maxRetryDelay   = 5 * time.Minute // the window of the hub's rate limits
)

// hub reads one repository on Hugging Face.
type hub struct {
	endpoint    string
	repo        string
	token       string
	idleTimeout time.Duration // the longest wait for data
	backoff     time.Duration // the first wait between tries
	progress    func(stage string, done, total int64)
}

func newHub(repo string, opts Options) *hub {
	seconds, _ := strconv.ParseUint(opts.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"), 10, 31)
	return &hub{
		endpoint:    strings.TrimRight(cmp.Or(opts.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		repo:        repo,
		token:       strings.TrimSpace(opts.Getenv("HF_TOKEN")),
		idleTimeout: cmp.Or(time.Duration(seconds)*time.Second, time.Minute),
		backoff:     time.Second,
		progress:    opts.Progress,
	}
}

// hubFile is an item of a repository's listing.
type hubFile struct {
	Type string
	Path string
	Size int64
	OID  string // Git's hash of a small file
	LFS  struct {
		OID string // the SHA-256 of a large file
	}
}

var (
	nextPage       = regexp.MustCompile(`<([^>]+)>;\s*rel="next"`)
	rateLimitReset = regexp.MustCompile(`\bt=(\d+)`)
)

// list returns the files that make up the model. The parts of a split model are often in a subdirectory.
func (h *hub) list(ctx context.Context, quantization string) ([]hubFile, error) {
	var selectErr error
	for _, query := range []string{"", "?recursive=true"} {
		all, err := h.listFiles(ctx, query)
		if err != nil {
			return nil, cmp.Or(selectErr, err)
		}
		var names []string
		if names, selectErr = selectFiles(slices.Sorted(maps.Keys(all)), quantization); selectErr == nil {
			chosen := make([]hubFile, len(names))
			for i, name := range names {
				chosen[i] = all[name]
			}
			return chosen, nil
		}
	}
	return nil, selectErr
}

// listFiles returns the files at the top of the repository, and the GGUF files of any subdirectories that query lists.
func (h *hub) listFiles(ctx context.Context, query string) (map[string]hubFile, error) {
	all := map[string]hubFile{}
	address := h.endpoint + "/api/models/" + h.repo + "/tree/main" + query
	for pages := 0; address != ""; pages++ {
		if pages == maxPages {
			return nil, fmt.Errorf("the repository's listing is longer than %d pages", maxPages)
		}
		err := h.retry(ctx, func() error {
			return h.get(ctx, address, 0, func(resp *http.Response, body io.Reader) error {
				data, err := io.ReadAll(io.LimitReader(body, maxListingBytes))
				if err != nil {
					return err
				}
				var page []hubFile
				if err := json.Unmarshal(data, &page); err != nil {
					return fmt.Errorf("%s did not answer with a list of files: check HF_ENDPOINT: %w", resp.Request.URL.Host, err)
				}
				for _, f := range page {
					if f.Type == "file" && (isGGUF(f.Path) || !strings.ContainsAny(f.Path, `/\`)) {
						all[f.Path] = f
					}
				}
				address = ""
				if link := nextPage.FindStringSubmatch(resp.Header.Get("Link")); link != nil {
					address = link[1]
				}
				return nil
			})
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// transientError is a failure that a retry may resolve.
type transientError struct {
	error
	wait         time.Duration // what the hub asked for
	madeProgress bool          // part of a download arrived first
}

func (t *transientError) Unwrap() error { return t.error }

// retry calls try until it succeeds, fails permanently, or fails maxAttempts times in a row without progress.
func (h *hub) retry(ctx context.Context, try func() error) error {
	for failures := 0; ; failures++ {
		err := try()
		t, ok := errors.AsType[*transientError](err)
		if !ok {
			return err
		}
		if t.madeProgress {
			failures = 0
		}
		if failures == maxAttempts-1 {
			return fmt.Errorf("cannot download from Hugging Face: %w; try again to resume, or set HF_ENDPOINT to a mirror", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(cmp.Or(t.wait, h.backoff<<failures), maxRetryDelay)):
		}
	}
}

// get requests address from an offset on, and hands a successful answer to read.
func (h *hub) get(ctx context.Context, address string, offset int64, read func(*http.Response, io.Reader) error) error {
	home, err := url.Parse(h.endpoint)
	if err != nil || home.Host == "" || (home.Scheme != "https" && home.Scheme != "http") {
		return errors.New("HF_ENDPOINT must be an address that starts with https:// or http://")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	idleTimer := time.AfterFunc(h.idleTimeout, func() { cancel(fmt.Errorf("no data for %s", h.idleTimeout)) })
	defer idleTimer.Stop()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Accept-Encoding", "identity")
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	// Left to itself, net/http would pass the token on to subdomains and other ports.
	authorize := func(req *http.Request, via []*http.Request) error {
		req.Header.Del("Authorization")
		if h.token != "" && req.URL.Scheme == home.Scheme && req.URL.Host == home.Host {
			req.Header.Set("Authorization", "Bearer "+h.token)
		}
		if len(via) >= maxRedirects {
			return errors.New("too many redirects")
		}
		return nil
	}
	_ = authorize(req, nil)
	resp, err := (&http.Client{CheckRedirect: authorize}).Do(req)
	if err != nil {
		// The address is left out, since a redirect's query holds a signature.
		return &transientError{error: errors.Unwrap(err)}
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		return parseHubError(resp)
	}
	body := resp.Body
	return read(resp, readerFunc(func(p []byte) (int, error) {
		idleTimer.Reset(h.idleTimeout)
		n, err := body.Read(p)
		if err != nil && !errors.Is(err, io.EOF) {
			err = &transientError{error: cmp.Or(context.Cause(ctx), err)}
		}
		return n, err
	}))
}

func parseHubError(resp *http.Response) error {
	status := fmt.Errorf("%s answered %d %s", resp.Request.URL.Host, resp.StatusCode, http.StatusText(resp.StatusCode))
	switch code := resp.StatusCode; {
	case resp.Header.Get("X-Error-Code") == "GatedRepo":
		return fmt.Errorf("the model is gated: accept its terms on its Hugging Face page, and set HF_TOKEN to a token of that account (%w)", status)
	case code == http.StatusUnauthorized || code == http.StatusForbidden || code == http.StatusNotFound:
		return fmt.Errorf("no such directory, and no such model on Hugging Face: check the name, "+
			"or set HF_TOKEN to a valid token if the model is private (%w)", status)
	case code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || code >= 500:
		wait := retryafter.Parse(resp.Header)
		if reset := rateLimitReset.FindStringSubmatch(resp.Header.Get("RateLimit")); reset != nil && code == http.StatusTooManyRequests {
			wait = retryafter.ParseNumber(reset[1], time.Second)
		}
		return &transientError{error: status, wait: wait}
	}
	return status
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
