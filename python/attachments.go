package python

import (
	"fmt"
	"slices"

	"github.com/errand/errand"
)

const (
	maxImagesPerBlock   = 8
	maxWarningsPerBlock = 5
)

// attachments holds the parts of tools' outputs that code does not receive. The model gets them with the block's result.
type attachments struct {
	images            []errand.Image
	omittedImageCount int
	warnings          []string
}

func (a *attachments) addOutput(toolName string, output *errand.Output) {
	for _, image := range output.Images {
		a.addImage(image)
	}
	warning := toolName + ": " + output.Warning
	if output.Warning != "" && len(a.warnings) < maxWarningsPerBlock && !slices.Contains(a.warnings, warning) {
		a.warnings = append(a.warnings, warning)
	}
}

func (a *attachments) addImage(image errand.Image) {
	if len(a.images) < maxImagesPerBlock {
		a.images = append(a.images, image)
	} else {
		a.omittedImageCount++
	}
}

// collect adds the charts of the block that ended with end, which is nil if the interpreter exited.
// It returns the images and the last lines of the block's result.
func (a *attachments) collect(end *message) (images []errand.Image, lines []string) {
	if end != nil {
		for _, chart := range end.Charts {
			a.addImage(errand.Image{MediaType: "image/png", Data: chart})
		}
		a.omittedImageCount += end.OmittedChartCount
	}
	lines = a.warnings
	if a.omittedImageCount > 0 {
		lines = append(lines, fmt.Sprintf("(Images not shown: %d. A block shows at most %d.)", a.omittedImageCount, maxImagesPerBlock))
	}
	return a.images, lines
}
