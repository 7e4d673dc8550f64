package space

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"mime/multipart"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/fetch"
	"github.com/errand/errand/internal/workspacefs"
)

const (
	// outputDirectory keeps file names that an app chose out of the workspace root, where some names have an effect.
	outputDirectory = "outputs"
	maxFileBytes    = 256 << 20
	maxFiles        = 100 // in each direction
)

// A fileTransfer uploads and downloads the files of one call.
type fileTransfer struct {
	app                  *app
	access               *workspacefs.Access
	approved             bool // whether a person had to approve the saving of files
	uploaded, downloaded int
}

// fileData is how an argument names an uploaded file.
type fileData struct {
	Path string            `json:"path"`
	Name string            `json:"orig_name"`
	Meta map[string]string `json:"meta"`
}

// upload sends a file of the workspace. An empty name stands for no file.
func (t *fileTransfer) upload(ctx context.Context, name string) (any, error) {
	if t.uploaded++; t.uploaded > maxFiles {
		return nil, fmt.Errorf("a call can upload at most %d files", maxFiles)
	}
	if name == "" {
		return nil, nil
	}
	if strings.Contains(name, "://") {
		return nil, errors.New("give the path of a file in the workspace, not a URL")
	}
	file, err := t.access.Open(ctx, name, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil, cmp.Or(err, fmt.Errorf("%s is not a file of at most %d MiB", name, maxFileBytes>>20))
	}
	var envelope bytes.Buffer // the multipart header and trailer
	form := multipart.NewWriter(&envelope)
	_, _ = form.CreateFormFile("files", filepath.Base(name)) // a buffer cannot fail
	head := bytes.NewReader(slices.Clone(envelope.Bytes()))
	envelope.Reset()
	form.Close()
	var paths []string
	err = fetch.Request{
		URL: t.app.url("upload"), Header: map[string]string{"Content-Type": form.FormDataContentType()},
		Body: io.MultiReader(head, io.LimitReader(file, info.Size()), &envelope),
	}.Decode(ctx, t.app.client, &paths)
	if err != nil || len(paths) != 1 {
		return nil, fmt.Errorf("uploading %s: %w", name, cmp.Or(err, errors.New("the app returned no path")))
	}
	return fileData{paths[0], filepath.Base(name), map[string]string{"_type": "gradio.FileData"}}, nil
}

// saveAll replaces each file in an output with its path in the workspace.
// One that cannot be saved is replaced with the reason, so that the other outputs are not lost.
func (t *fileTransfer) saveAll(ctx context.Context, output any) any {
	switch v := output.(type) {
	case []any:
		for i := range v {
			v[i] = t.saveAll(ctx, v[i])
		}
	case map[string]any:
		remote, _ := v["path"].(string)
		if meta, _ := v["meta"].(map[string]any); meta["_type"] == "gradio.FileData" {
			address, _ := v["url"].(string)
			name, _ := v["orig_name"].(string)
			address = cmp.Or(address, t.app.url("file=")+url.PathEscape(remote))
			saved, err := t.save(ctx, address, cmp.Or(name, remote))
			if err != nil {
				return map[string]string{"error": "the file was not saved: " + err.Error(), "url": fmt.Sprintf("%.2000s", address)}
			}
			return saved
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			v[key] = t.saveAll(ctx, v[key])
		}
	}
	return output
}

func (t *fileTransfer) save(ctx context.Context, address, name string) (string, error) {
	if t.downloaded++; t.downloaded > maxFiles {
		return "", fmt.Errorf("a call can save at most %d files", maxFiles)
	}
	target, err := t.app.ref.baseURL.Parse(address)
	if err != nil {
		return "", err
	}
	resp, err := fetch.Request{URL: target.String()}.Do(ctx, t.app.client)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	file, saved, err := t.create(ctx, sanitizeFilename(name))
	if err != nil {
		return "", err
	}
	if err := errors.Join(fetch.Copy(file, resp, maxFileBytes), file.Close()); err != nil {
		return "", errors.Join(err, t.access.Remove(context.WithoutCancel(ctx), saved, false))
	}
	return saved, nil
}

// create makes a new file, with a number in its name if that is taken.
func (t *fileTransfer) create(ctx context.Context, name string) (*os.File, string, error) {
	extension := path.Ext(name)
	for n, candidate := 2, name; ctx.Err() == nil; n++ {
		full := path.Join(outputDirectory, candidate)
		if reason := workspacefs.From(t.app.Workspace).FindApprovalReason(ctx, full); reason != "" && !t.approved {
			return nil, "", errors.New(reason)
		}
		if err := t.access.Mkdir(ctx, outputDirectory, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, "", err
		}
		file, err := t.access.Open(ctx, full, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if !errors.Is(err, fs.ErrExist) {
			return file, full, err
		}
		candidate = fmt.Sprint(strings.TrimSuffix(name, extension), "-", n, extension)
	}
	return nil, "", ctx.Err()
}

// sanitizeFilename keeps the end of a name, and only characters that are valid in file names on every system.
func sanitizeFilename(name string) string {
	runes := []rune(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, name[strings.LastIndexAny(name, `/\`)+1:]))
	return cmp.Or(strings.Trim(string(runes[max(len(runes)-60, 0):]), ".-"), "file")
}
