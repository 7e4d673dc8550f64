package model_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/model"
)

func newPNG(t *testing.T, width int) errand.Image {
	var buffer bytes.Buffer
	if err := png.Encode(&buffer, image.NewGray(image.Rect(0, 0, width, 4))); err != nil {
		t.Fatal(err)
	}
	return errand.Image{MediaType: "image/png", Data: buffer.Bytes()}
}

// listImageWidths returns the width of each image of a request, or 0 for one that cannot be decoded.
func listImageWidths(d dialect, r *http.Request, body string) (widths []int) {
	lines, _ := d.transcript(r, body)
	for _, line := range lines {
		if encoded, ok := strings.CutPrefix(line, "image: "); ok {
			config, _ := png.DecodeConfig(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
			widths = append(widths, config.Width)
		}
	}
	return widths
}

func TestImageRecovery(t *testing.T) {
	corrupt := errand.Image{MediaType: "image/png", Data: []byte("corrupt")}
	hasWidth := func(width int) func([]int) bool {
		return func(widths []int) bool { return slices.Contains(widths, width) }
	}
	for name, c := range map[string]struct {
		earlier, recent errand.Image
		rejects         func(widths []int) bool
		status          int
		message         string
		expectedWidths  string
		noticeCount     int
	}{
		"over the default limit": {newPNG(t, 10), newPNG(t, 9000), hasWidth(9000), 400, "unexpected", "[10 8000]", 0},
		"over a lower limit":     {newPNG(t, 10), newPNG(t, 3000), hasWidth(3000), 400, "image_dimensions_too_large", "[10 2000]", 1},
		"request too large":      {newPNG(t, 3000), newPNG(t, 10), hasWidth(3000), 413, "request_too_large", "[2000 10]", 1},
		"corrupt":                {corrupt, newPNG(t, 10), hasWidth(0), 400, "You uploaded an unsupported image.", "[10]", 1},
		"invalid in a stream":    {newPNG(t, 10), newPNG(t, 11), hasWidth(11), 200, "invalid_image", "[10]", 1},
		"too many":               {newPNG(t, 10), newPNG(t, 11), func(widths []int) bool { return len(widths) > 1 }, 400, "At most 1 image(s) may be provided", "[11]", 1},
		"text-only model":        {newPNG(t, 10), newPNG(t, 11), hasWidth(10), 400, "image input is not supported", "[]", 1},
	} {
		t.Run(name, func(t *testing.T) {
			forEachProtocol(t, func(t *testing.T, d dialect) {
				var widths []int
				s := &mockServer{handler: func(r *http.Request, body string) *http.Response {
					if widths = listImageWidths(d, r, body); c.rejects(widths) {
						return respond(c.status, `{"error":{"message":`+quote(c.message)+`}}`)
					}
					return respond(200, d.stream(textScript("ok")))
				}}
				m, req := open(t, d.name, s, model.Options{}), newRequest()
				req.Messages = []errand.Message{
					{Role: errand.RoleUser, Text: "one", Images: []errand.Image{c.earlier}},
					{Role: errand.RoleAssistant, Text: "ok"},
					{Role: errand.RoleUser, Text: "two", Images: []errand.Image{c.recent}},
				}
				reply, notices := generate(t, m, req)
				assertEqual(t, "notice count", len(notices), c.noticeCount)
				req.Messages = append(req.Messages, reply.Message, userMessage("three"))
				generate(t, m, req)
				assertEqual(t, "widths", fmt.Sprint(widths), c.expectedWidths)
				assertEqual(t, "note count", strings.Count(s.lastBody(), "[An image was left out"), 2-len(widths))
				assertEqual(t, "request count", len(s.requests), 2+c.noticeCount)
			})
		})
	}
}

func TestAnthropicManyImages(t *testing.T) {
	d := findDialect("anthropic/m")
	s, req := d.newStrictServer(textScript("ok")), newRequest()
	m := open(t, d.name, s, model.Options{})
	req.Messages[0].Images = slices.Repeat([]errand.Image{newPNG(t, 2500)}, 20)
	for _, expected := range []int{2500, 2000} {
		reply, _ := generate(t, m, req)
		assertEqual(t, "largest width", slices.Max(listImageWidths(d, s.requests[0], s.lastBody())), expected)
		req.Messages = append(req.Messages, reply.Message, errand.Message{Role: errand.RoleUser, Images: []errand.Image{newPNG(t, 10)}})
	}
}
