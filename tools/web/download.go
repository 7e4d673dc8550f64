package web

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/workspacefs"
)

const (
	maxDownloadBytes = 256 << 20
	downloadTimeout  = 10 * time.Minute
)

type downloadInput struct {
	URL  string `json:"url"`
	Path string `json:"path"`
}

// Download returns download(url, path), which saves a file in [Config.Workspace]. It reaches the same addresses as
// [Tools.Visit]. The change can be undone, so it needs approval only where create_file would.
func (t *Tools) Download() errand.Tool {
	tool := errand.Func("download", "Save the file at a URL.", t.download)
	tool.Kind, tool.Level, tool.Timeout = errand.KindWeb, errand.Write, downloadTimeout
	tool.ConfirmIf = func(ctx context.Context, args json.RawMessage) string {
		var in downloadInput
		_ = json.Unmarshal(args, &in) // the tool executor has validated args
		return t.workspace.FindApprovalReason(ctx, in.Path)
	}
	return tool
}

// download reads the whole response before it writes, so that a failed transfer leaves the workspace unchanged.
func (t *Tools) download(ctx context.Context, in downloadInput) (string, error) {
	if in.Path == "" || strings.HasSuffix(filepath.ToSlash(in.Path), "/") {
		return "", fmt.Errorf("path %q has no file name: add one, as in data/sales.csv", in.Path)
	}
	var rel string
	resolve := func(d *workspacefs.Directory) (err error) {
		rel, err = d.Resolve(in.Path, true)
		return err
	}
	if err := t.workspace.Update(ctx, resolve); err != nil {
		return "", err
	}
	resp, err := t.get(ctx, in.URL, "*/*", maxDownloadBytes)
	if err != nil {
		return "", err
	}
	var replaced bool
	err = t.workspace.Update(ctx, func(d *workspacefs.Directory) (err error) {
		if err = resolve(d); err == nil { // a link may have changed during the transfer
			replaced, err = d.WriteFile(ctx, rel, resp.body)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	result := fmt.Sprintf("Saved %s (%s).", rel, workspacefs.FormatSize(int64(len(resp.body))))
	if replaced {
		result += " It replaced an existing file; the user can undo that."
	}
	isHTML := strings.HasPrefix(http.DetectContentType(resp.body), "text/html") && strings.Contains(resp.contentType, "html")
	if isHTML && !strings.Contains(strings.ToLower(filepath.Ext(rel)), "htm") {
		result += " The content is an HTML page, which may be a sign-in or preview page and not the file."
	}
	return result, nil
}
