package document

import (
	"cmp"
	"strconv"
)

// convertPresentation converts PresentationML (ECMA-376 part 1, section 19), with a heading for each slide.
func convertPresentation(c *conversion, main part) (blocks []string) {
	authors := map[string]string{}
	for _, kind := range []string{"commentAuthors", "authors"} {
		for _, author := range c.loadPart(main.targetOfKind(kind)).root.childList() {
			authors[author.attr("id")] = author.attr("name")
		}
	}
	slideNames := main.targetsByID()
	for i, entry := range main.root.child("sldIdLst").childList() {
		slide := c.loadPart(slideNames[entry.relationshipID("id")])
		targets, shapes := slide.targetsByID(), slide.root.child("cSld", "spTree")
		heading := "## Slide " + strconv.Itoa(i+1)
		if slide.root.attr("show") != "" && !slide.root.boolAttr("show") {
			heading += " (hidden)"
		}
		title := cmp.Or(findPlaceholder(shapes, "title"), findPlaceholder(shapes, "ctrTitle"))
		if text := collapseSpace(joinBlocks(c.convertTextBody(title.child("txBody"), false, targets))); text != "" {
			heading += ": " + text
		}
		blocks = append(append(blocks, heading), c.convertShapes(shapes, title, targets)...)
		blocks = append(blocks, c.convertSpeakerNotes(c.loadPart(slide.targetOfKind("notesSlide")))...)
		comments := c.loadPart(slide.targetOfKind("comments")).root
		for _, comment := range append(comments.findAll("cm"), comments.findAll("reply")...) {
			text := cmp.Or(comment.child("text").content(), joinBlocks(c.convertTextBody(comment.child("txBody"), false, nil)))
			blocks = append(blocks, c.countedText(formatComment(authors[comment.attr("authorId")], text)))
		}
	}
	return blocks
}

func (c *conversion) convertSpeakerNotes(notes part) []string {
	body := findPlaceholder(notes.root, "body").child("txBody")
	if text := joinBlocks(c.convertTextBody(body, false, notes.targetsByID())); text != "" {
		return []string{"### Notes", text}
	}
	return nil
}

func findPlaceholder(tree *element, kind string) *element {
	for _, shape := range tree.findAll("sp") {
		if shape.child("nvSpPr", "nvPr", "ph").attr("type") == kind {
			return shape
		}
	}
	return nil
}
