package wire

import (
	"errors"
	"hash/maphash"
	"image"
	"net/http"
	"slices"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/textutil"
	"github.com/errand/errand/model/internal/imagefit"
)

var (
	// defaultImageLimits are Anthropic's, the lowest of the major providers: 8,000 pixels, and 5 MB in base64.
	defaultImageLimits = imagefit.Limits{MaxSide: 8000, MaxBytes: 3_750_000}
	// reducedImageLimits apply after a server has rejected an image's size, and above Protocol.MaxLargeImages.
	reducedImageLimits = imagefit.Limits{MaxSide: 2000, MaxBytes: 1_000_000}
)

const noImagesNotice = "cannot see images; they are left out"

// imageState is how the images of one conversation are sent.
type imageState struct {
	reduced  bool
	rejected map[uint64]bool // by hashImage
}

func hashImage(img errand.Image) uint64 { return maphash.Bytes(hashSeed, img.Data) }

// fitImages scales the images of m to the limits, and replaces those that cannot be sent with a note.
func (v *requestCache) fitImages(m *errand.Message) {
	limits := defaultImageLimits
	if v.images.reduced {
		limits = reducedImageLimits
	}
	var kept []errand.Image
	addNote := func(reason string) {
		m.Text = textutil.JoinParagraphs(m.Text, "[An image was left out, because "+reason+".]")
	}
	for _, img := range m.Images {
		if v.quirks.Has(NoImages) {
			addNote("you cannot see images")
			continue
		}
		if v.images.rejected[hashImage(img)] {
			addNote("the server rejected it")
			continue
		}
		switch data, mediaType, err := imagefit.Fit(img.Data, limits); {
		case err == nil:
			kept = append(kept, errand.Image{MediaType: mediaType, Data: data})
		case errors.Is(err, image.ErrFormat): // the server may be able to read it
			kept = append(kept, img)
		default:
			addNote("it could not be read: " + err.Error())
		}
	}
	m.Images = kept
}

// prepareImages applies the protocol's limit on large images, and reports whether new images are left out for q.
func (v *requestCache) prepareImages(messages []errand.Message, q Quirks) (omitted bool) {
	if limit := v.client.protocol.MaxLargeImages; limit > 0 && !v.images.reduced {
		imageCount := 0
		for i := range messages {
			imageCount += len(messages[i].Images)
		}
		if imageCount > limit {
			v.images.reduced, v.turns = true, nil
		}
	}
	if !q.Has(NoImages) {
		return false
	}
	_, recent := v.splitImages(messages)
	return len(recent) > 0
}

// splitImages lists the images that are still sent: those before the last reply, and those after it.
func (v *requestCache) splitImages(messages []errand.Message) (earlier, recent []errand.Image) {
	for i := range messages {
		if messages[i].Role == errand.RoleAssistant {
			earlier, recent = append(earlier, recent...), nil
		}
		for _, img := range messages[i].Images {
			if len(v.images.rejected) == 0 || !v.images.rejected[hashImage(img)] {
				recent = append(recent, img)
			}
		}
	}
	return earlier, recent
}

// findImageRule returns the next way to get past an error about images, or nil.
// An image stays in the history, so without one it would fail every later request.
func (v *requestCache) findImageRule(f *APIError, messages []errand.Message, q Quirks) *Rule {
	earlier, recent := v.splitImages(messages)
	if q.Has(NoImages) || len(earlier)+len(recent) == 0 {
		return nil
	}
	aboutImages := f.Contains("image") && f.allowsRules()
	tooMany := aboutImages && f.Contains("too many image", "at most", "maximum number of image", "number of images", "supports up to")
	tooLarge := aboutImages && !tooMany && f.Contains("too_large", "too large", "too big", "exceed", "dimension")
	invalid := aboutImages && f.Contains("invalid_image", "invalid image", "unsupported image", "image_parse_error", "image format",
		"unknown format", "media type", "media_type", "mime type", "not process", "unable to process", "failed to load", "decod", "cannot identify")
	switch {
	case (tooLarge || f.Status == http.StatusRequestEntityTooLarge) && !v.images.reduced:
		return &Rule{Notice: "rejected the size of the images; they are scaled down", apply: func() { v.images.reduced = true }}
	case tooMany && len(earlier) > 0:
		return v.newOmitRule(earlier)
	case tooMany, tooLarge, invalid:
		all := slices.Concat(earlier, recent)
		undecodable := slices.DeleteFunc(slices.Clone(all), func(img errand.Image) bool {
			_, err := imagefit.Decode(img.Data)
			return err == nil
		})
		// The error does not say which image it means, so the likeliest are left out first.
		for _, suspects := range [][]errand.Image{undecodable, recent, all} {
			if len(suspects) > 0 {
				return v.newOmitRule(suspects)
			}
		}
	case f.allowsRules() && (MatchUnsupported("image", "vision", "multimodal")(f, q) || f.Contains("not a multimodal", "must be a string", "image input", "only supported by certain models")):
		return &Rule{Quirk: NoImages, Notice: noImagesNotice}
	}
	return nil
}

func (v *requestCache) newOmitRule(images []errand.Image) *Rule {
	return &Rule{Notice: "rejected an image; it is replaced with a note", apply: func() {
		if v.images.rejected == nil {
			v.images.rejected = map[uint64]bool{}
		}
		for _, img := range images {
			v.images.rejected[hashImage(img)] = true
		}
	}}
}
