package server

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/errand/errand"
)

// eventUploadRemoved logs the fileInfo of an upload that was deleted before any task mentioned it.
const eventUploadRemoved errand.EventType = "upload_removed"

// listPendingUploads returns the paths that were uploaded since the last task and not removed, in order.
func listPendingUploads(session *errand.Session) (paths []string) {
	for _, event := range session.Events(findLastTaskSeq(session)) {
		if file, ok := decodeFileEvent(event, eventUpload); ok && !slices.Contains(paths, file.Path) {
			paths = append(paths, file.Path)
		} else if file, ok := decodeFileEvent(event, eventUploadRemoved); ok {
			paths = slices.DeleteFunc(paths, func(path string) bool { return path == file.Path })
		}
	}
	return paths
}

// keepAttachments deletes the pending uploads that are not in attachments. If attachments is nil, all are kept.
func keepAttachments(ctx context.Context, agent *AgentConfig, session *errand.Session, attachments []string) error {
	pending := listPendingUploads(session)
	for _, path := range attachments {
		if !slices.Contains(pending, path) {
			return newInvalidRequestError("attachment %.200q was not uploaded since the last task", path)
		}
	}
	removed := slices.DeleteFunc(pending, func(path string) bool { return slices.Contains(attachments, path) })
	if attachments == nil || len(removed) == 0 {
		return nil
	}
	root, err := openWorkspaceRoot(agent, session)
	if err != nil {
		return err
	}
	defer root.Close()
	return session.Exclusive(ctx, func(ctx context.Context) error {
		for _, path := range removed {
			if err := root.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if err := session.Record(ctx, eventUploadRemoved, fileInfo{Path: path}); err != nil {
				return err
			}
		}
		return nil
	})
}
