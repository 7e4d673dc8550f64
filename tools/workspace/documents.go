package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/document"
	"github.com/errand/errand/internal/pdftext"
	"github.com/errand/errand/internal/workspacefs"
)

const (
	maxCachedTextBytes = 32 << 20
	maxImageBytes      = 20 << 20
)

// A documentCache holds a session's converted documents by the hash of their files, so that another page or search does not convert them again.
type documentCache struct {
	mu        sync.Mutex
	documents map[[sha256.Size]byte]document.Document
	textBytes int
}

type documentCacheKey struct{}

func (*documentCache) Close() error { return nil }

func loadDocumentCache(ctx context.Context) *documentCache {
	return errand.ScopeFrom(ctx).Session().LoadOrCreateResource(documentCacheKey{}, func() io.Closer {
		return &documentCache{documents: map[[sha256.Size]byte]document.Document{}}
	}).(*documentCache)
}

// convertDocument is document.Convert with the session's cache.
func convertDocument(ctx context.Context, data []byte) (document.Document, error) {
	if !document.HasSignature(data) {
		return document.Document{}, document.ErrNotDocument
	}
	cache, hash := loadDocumentCache(ctx), sha256.Sum256(data)
	cache.mu.Lock()
	converted, isCached := cache.documents[hash]
	cache.mu.Unlock()
	if isCached {
		return converted, nil
	}
	converted, err := document.Convert(ctx, data)
	if err == nil {
		cache.store(hash, converted)
	}
	return converted, err
}

// store evicts arbitrary entries. Evicting the oldest would make each repeated search of a large workspace miss every time.
func (c *documentCache) store(hash [sha256.Size]byte, converted document.Document) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.textBytes += len(converted.Text) - len(c.documents[hash].Text)
	c.documents[hash] = converted
	for key, entry := range c.documents {
		if c.textBytes <= maxCachedTextBytes {
			break
		}
		if key != hash {
			c.textBytes -= len(entry.Text)
			delete(c.documents, key)
		}
	}
}

// detectImageType returns the media type of an image in a format that models accept, or an empty string.
func detectImageType(data []byte) string {
	if mediaType := http.DetectContentType(data); slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType) {
		return mediaType
	}
	return ""
}

func showImage(name, mediaType string, data []byte) (errand.Output, error) {
	size := workspacefs.FormatSize(int64(len(data)))
	if len(data) > maxImageBytes {
		return errand.Output{}, fmt.Errorf("%s is an image of %s, over the limit of %s; scale it down in Python", name, size, workspacefs.FormatSize(maxImageBytes))
	}
	return errand.Output{Text: fmt.Sprintf("[%s is an image (%s).]", name, size), Images: []errand.Image{{MediaType: mediaType, Data: data}}}, nil
}

func showPDFPage(ctx context.Context, name string, data []byte, number int) (errand.Output, error) {
	images, err := pdftext.RenderPages(ctx, data, number)
	if err != nil {
		return errand.Output{}, fmt.Errorf("image_page of %s: %w", name, err)
	}
	return showImage(fmt.Sprintf("Page %d of %s", number, name), pdftext.ImageMediaType, images[0])
}
