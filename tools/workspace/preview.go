package workspace

import (
	"context"
	"unicode/utf8"

	"github.com/errand/errand/internal/workspacefs"
)

// A writeInput is the input of a tool that changes files.
type writeInput interface {
	// names returns the paths that change, in the order that FindApprovalReason takes.
	names() []string
	// preview returns the unified diff of the change, or "" if it changes no content or would fail.
	preview(ctx context.Context, d *workspacefs.Directory) string
}

func (in createInput) preview(ctx context.Context, d *workspacefs.Directory) string {
	if hasTrailingSlash(in.Path) || len(in.Content) > maxTextBytes {
		return ""
	}
	rel, err := d.Resolve(in.Path, true)
	if err != nil {
		return ""
	}
	content, err := encodeContent(d, rel, in.Content, in.Encoding)
	if err != nil {
		return ""
	} else if !utf8.Valid(content) { // the approver could not read it
		content = []byte(in.Content)
	}
	return d.PreviewWrite(ctx, rel, content)
}

func (in editInput) preview(ctx context.Context, d *workspacefs.Directory) string {
	file, info, err := d.OpenNameLocked(in.Path)
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _, err := in.apply(ctx, in.Path, file, info)
	if err != nil {
		return ""
	}
	return d.PreviewWrite(ctx, in.Path, content)
}

func (renameInput) preview(context.Context, *workspacefs.Directory) string { return "" }

func (in deleteInput) preview(ctx context.Context, d *workspacefs.Directory) string {
	return d.PreviewRemove(ctx, in.Path)
}
