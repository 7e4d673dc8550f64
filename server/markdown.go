package server

import (
	"net/http"
	"runtime"

	"github.com/errand/errand/internal/markdowntree"
)

const maxMarkdownTexts = 100

// markdownSlots leaves processors to runs, since parsing some inputs takes quadratic time.
var markdownSlots = make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))

func (s *Server) renderMarkdown(c *apiRequest) error {
	var in struct {
		Texts []string `json:"texts"`
	}
	if _, err := s.decodeBody(c, &in, true); err != nil {
		return err
	}
	if len(in.Texts) > maxMarkdownTexts {
		return newInvalidRequestError("texts can have %d items", maxMarkdownTexts)
	}
	trees := make([][]any, len(in.Texts))
	for i, text := range in.Texts {
		select {
		case <-c.Context().Done():
			return c.Context().Err()
		case markdownSlots <- struct{}{}:
		}
		func() {
			defer func() { <-markdownSlots }()
			trees[i] = markdowntree.Parse(text)
		}()
	}
	return c.writeJSON(http.StatusOK, object{"trees": trees})
}
