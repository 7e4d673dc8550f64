package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/workspacefs"
)

// Tools returns list_files, read_file, search_files, create_file, edit_file, rename_file and delete_file.
// Those that change files need approval only for a guarded path, or for a change that is costly or impossible to undo.
func (w *Workspace) Tools() []errand.Tool {
	list := errand.Func("list_files", "List files, with those in subfolders.", w.listFiles)
	read := errand.Func(workspacefs.ReadTool, "Read a text, PDF, Office or image file.", w.readFile)
	search := errand.Func("search_files", "Find file names and lines that match a text or regex.", w.searchFiles)
	list.Level, read.Level, search.Level = errand.Read, errand.Read, errand.Read
	list.Kind, read.Kind, search.Kind = errand.KindFile, errand.KindFile, errand.KindFile
	list.Returns, read.Returns, search.Returns, list.Brief = "list[str]", "str", "list[str]", w.Brief
	return []errand.Tool{list, read, search,
		newWriteTool(w, workspacefs.CreateTool, "Write a text file.", createFile),
		newWriteTool(w, workspacefs.EditTool, "Replace the text old, which must occur once, with new.", editFile),
		newWriteTool(w, workspacefs.RenameTool, "Rename or move a file or folder.", renameFile),
		newWriteTool(w, workspacefs.DeleteTool, "Delete a file or an empty folder.", deleteFile),
	}
}

func newWriteTool[In writeInput](w *Workspace, name, description string, run func(context.Context, *workspacefs.Directory, In) (string, error)) errand.Tool {
	tool := errand.Func(name, description, func(ctx context.Context, in In) (result string, err error) {
		err = w.FS().Update(ctx, func(d *workspacefs.Directory) (err error) {
			result, err = run(ctx, d, in)
			return err
		})
		return result, err
	})
	tool.Kind, tool.Level = errand.KindFile, errand.Write
	tool.ConfirmIf = func(ctx context.Context, args json.RawMessage) string {
		var in In
		_ = json.Unmarshal(args, &in) // the tool executor has validated them
		return w.FS().FindApprovalReason(ctx, in.names()...)
	}
	tool.Preview = func(ctx context.Context, args json.RawMessage) (diff string) {
		var in In
		_ = json.Unmarshal(args, &in) // the tool executor has validated them
		_ = w.FS().Update(ctx, func(d *workspacefs.Directory) error {
			diff = in.preview(ctx, d)
			return nil
		})
		return diff
	}
	return tool
}

type createInput struct {
	Path     string `json:"path"`
	Content  string `json:"content"`
	Encoding string `json:"encoding,omitempty"`
}

func (in createInput) names() []string { return []string{in.Path} }

func createFile(ctx context.Context, d *workspacefs.Directory, in createInput) (string, error) {
	rel, err := d.Resolve(in.Path, true)
	switch {
	case err != nil:
		return "", err
	case len(in.Content) > maxTextBytes:
		return "", newTooLargeError("the content", int64(len(in.Content)))
	case hasTrailingSlash(in.Path) && in.Content != "":
		return "", fmt.Errorf("%s names a directory; add the name of the file", in.Path)
	case hasTrailingSlash(in.Path):
		return "Created the directory " + rel + ".", d.MkdirAll(ctx, rel)
	}
	data, err := encodeContent(d, rel, in.Content, in.Encoding)
	if err != nil {
		return "", err
	}
	replaced, err := d.WriteFile(ctx, rel, data)
	if replaced {
		return "Replaced the existing " + rel + "; the user can undo that.", err
	}
	return "Created " + rel + ".", err
}

func hasTrailingSlash(name string) bool { return strings.HasSuffix(filepath.ToSlash(name), "/") }

type editInput struct {
	Path     string `json:"path"`
	Old      string `json:"old"`
	New      string `json:"new"`
	Encoding string `json:"encoding,omitempty"`
}

func (in editInput) names() []string { return []string{in.Path} }

func editFile(ctx context.Context, d *workspacefs.Directory, in editInput) (string, error) {
	rel, err := d.Resolve(in.Path, true)
	if err != nil {
		return "", err
	}
	var changedLines string
	err = d.EditFile(ctx, rel, func(file *os.File, info fs.FileInfo) (content []byte, err error) {
		content, changedLines, err = in.apply(ctx, rel, file, info)
		return content, err
	})
	return "Edited " + rel + ". " + changedLines, addSuggestions(d, rel, err)
}

// apply returns the content of file after the edit, and a description of the lines that changed.
func (in editInput) apply(ctx context.Context, rel string, file *os.File, info fs.FileInfo) (content []byte, changedLines string, err error) {
	data, err := readAll(rel, file, info)
	if err != nil {
		return nil, "", err
	}
	t, err := decodeFile(rel, data, in.Encoding)
	if err == nil && in.Encoding != "" {
		err = checkDecodedCredentials(ctx, rel, data, t.body)
	}
	if err != nil {
		return nil, "", err
	}
	before := t.body
	if redacted := redactCredentials(ctx, before); redacted != before { // old may not match a part of a credential
		_, err = replaceOnce(redacted, in.Old, in.New)
	}
	if err == nil {
		t.body, err = replaceOnce(before, in.Old, in.New)
	}
	if err != nil {
		return nil, "", fmt.Errorf("%s was not changed: %w", rel, err)
	}
	content, err = t.encodeForFile(rel)
	return content, describeChangedLines(redactCredentials(ctx, before), redactCredentials(ctx, t.body)), err
}

type renameInput struct {
	Path    string `json:"path"`
	NewPath string `json:"new_path"`
}

func (in renameInput) names() []string { return []string{in.Path, in.target()} }

// target lets a file be moved to "directory/".
func (in renameInput) target() string {
	if hasTrailingSlash(in.NewPath) && !hasTrailingSlash(in.Path) {
		return in.NewPath + filepath.Base(in.Path)
	}
	return in.NewPath
}

func renameFile(ctx context.Context, d *workspacefs.Directory, in renameInput) (string, error) {
	from, err := d.Resolve(in.Path, false)
	if err != nil {
		return "", err
	}
	unlock, err := d.LockParent(ctx, from)
	if err != nil {
		return "", err
	}
	defer unlock()
	to := in.target()
	err = d.Move(ctx, in.Path, to, workspacefs.MoveOptions{CreateParents: true})
	if errors.Is(err, fs.ErrExist) {
		if kind, _ := d.StatKind(to); kind == workspacefs.KindDirectory {
			return "", fmt.Errorf("%w; to move into that directory, use new_path=%q", err, path.Join(to, filepath.Base(in.Path)))
		}
		return "", fmt.Errorf("%w, and a rename never replaces a file; choose another name", err)
	}
	return "Renamed " + in.Path + " to " + to + ".", addSuggestions(d, in.Path, err)
}

type deleteInput struct {
	Path string `json:"path"`
}

func (in deleteInput) names() []string { return []string{in.Path} }

func deleteFile(ctx context.Context, d *workspacefs.Directory, in deleteInput) (string, error) {
	rel, err := d.Resolve(in.Path, false)
	if err != nil {
		return "", err
	}
	unlock, err := d.LockParent(ctx, rel)
	if err != nil {
		return "", err
	}
	defer unlock()
	kind, _ := d.StatKind(rel) // Remove returns the same error
	return "Deleted " + rel + ".", addSuggestions(d, rel, d.Remove(ctx, rel, kind == workspacefs.KindDirectory))
}
