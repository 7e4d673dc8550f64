package document

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"

	"github.com/errand/errand/internal/textencoding"
)

const (
	// maxExpandedBytes bounds the decompressed XML that one conversion reads. Images and other media are never decompressed.
	maxExpandedBytes = 256 << 20
	// maxElements bounds the XML elements in memory. A worksheet's rows count only while they are read.
	maxElements = 2_000_000
	maxDepth    = 200
)

// A conversion reads one Office Open XML package (ECMA-376 part 2) within the limits.
// The first error is kept in err, after which its methods return zero values.
type conversion struct {
	ctx   context.Context
	files map[string]*zip.File // by lower-case name
	err   error

	expandedBytes uint64
	elementCount  int
	textBytes     int
}

// A part is an XML file of the package, with its relationships to other parts and to URLs.
type part struct {
	root          *element
	relationships []relationship
}

type relationship struct {
	id     string
	kind   string // the last segment of the type URI, which is the same in strict and transitional files
	target string // a part name or a URL
}

// openArchive returns the name of the package's main part.
func openArchive(ctx context.Context, data []byte) (c *conversion, mainPart string, err error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // nothing is extracted
		return nil, "", fmt.Errorf("the Office file or zip archive is damaged or incomplete: %w", err)
	}
	c = &conversion{ctx: ctx, files: map[string]*zip.File{}}
	for _, file := range archive.File {
		c.files[strings.ToLower(strings.TrimPrefix(strings.ReplaceAll(file.Name, `\`, "/"), "/"))] = file
	}
	mainPart = part{relationships: c.loadRelationships("")}.targetOfKind("officeDocument")
	switch {
	case c.err != nil:
		return nil, "", c.err
	case c.files["mimetype"] != nil && c.files["content.xml"] != nil:
		return nil, "", fmt.Errorf("%w: an OpenDocument file; save it as .docx, .xlsx or .pptx", ErrUnsupported)
	case strings.HasSuffix(mainPart, ".bin"):
		return nil, "", fmt.Errorf("%w: a binary workbook (.xlsb); save it as .xlsx", ErrUnsupported)
	case mainPart == "":
		return nil, "", ErrNotDocument
	}
	return c, mainPart, nil
}

func (c *conversion) setError(err error) { c.err = cmp.Or(c.err, err) }

// countText counts byteCount towards maxTextBytes, and reports whether the conversion can continue.
// It is called wherever a file can make a short reference expand to a long text.
func (c *conversion) countText(byteCount int) bool {
	if c.textBytes += byteCount; c.textBytes > maxTextBytes && c.err == nil {
		c.err = fmt.Errorf("the document's text is %w of %d MiB; "+limitRemediation, ErrLimit, maxTextBytes>>20)
	}
	c.setError(context.Cause(c.ctx))
	return c.err == nil
}

// countedText returns text, or an empty string if that exceeds maxTextBytes.
func (c *conversion) countedText(text string) string {
	if !c.countText(len(text)) {
		return ""
	}
	return text
}

// loadPart returns the zero part if name is empty, which is the target of an absent relationship.
func (c *conversion) loadPart(name string) part {
	if name == "" {
		return part{}
	}
	return part{c.parseXML(name, "", nil), c.loadRelationships(name)}
}

func (c *conversion) loadRelationships(partName string) (relationships []relationship) {
	directory, base := path.Split(partName)
	name := directory + "_rels/" + base + ".rels"
	if c.files[strings.ToLower(name)] == nil {
		return nil
	}
	for entry := range c.parseXML(name, "", nil).childrenNamed("Relationship") {
		target := entry.attr("Target")
		if entry.attr("TargetMode") != "External" {
			if !strings.HasPrefix(target, "/") {
				target = "/" + directory + target
			}
			target = path.Clean(target)[1:]
		}
		relationships = append(relationships, relationship{entry.attr("Id"), path.Base(entry.attr("Type")), target})
	}
	return relationships
}

func (p part) targetOfKind(kind string) string {
	for _, r := range p.relationships {
		if r.kind == kind {
			return r.target
		}
	}
	return ""
}

// targetsByID indexes the relationships, of which a part can have one for each hyperlink.
func (p part) targetsByID() map[string]string {
	targets := make(map[string]string, len(p.relationships))
	for _, r := range p.relationships {
		targets[r.id] = r.target
	}
	return targets
}

// parseXML returns the root element of a part. Each element named streamedName is passed to visit and left out of the tree.
func (c *conversion) parseXML(name, streamedName string, visit func(*element)) *element {
	if c.err != nil {
		return nil
	}
	unescaped, _ := url.PathUnescape(name) // empty if name is not percent-encoded
	file := cmp.Or(c.files[strings.ToLower(name)], c.files[strings.ToLower(unescaped)])
	if file == nil {
		c.err = fmt.Errorf("the Office file is damaged: part %.100q is missing", name)
		return nil
	}
	// archive/zip fails on an entry that is longer than it declares.
	if c.expandedBytes += min(file.UncompressedSize64, maxExpandedBytes+1); c.expandedBytes > maxExpandedBytes {
		c.err = fmt.Errorf("the file's decompressed XML is %w of %d MiB; "+limitRemediation, ErrLimit, maxExpandedBytes>>20)
		return nil
	}
	var root *element
	reader, err := file.Open()
	if err == nil {
		defer reader.Close()
		root, err = c.decodeTree(reader, streamedName, visit)
	}
	if errors.Is(err, ErrLimit) {
		c.setError(err)
	} else if err != nil {
		c.setError(fmt.Errorf("the Office file is damaged: part %.100q: %w", name, err))
	}
	return root
}

func (c *conversion) decodeTree(reader io.Reader, streamedName string, visit func(*element)) (*element, error) {
	limiter := &tokenLimiter{reader: textencoding.Decoder{}.NewReader(reader)} // a part is in UTF-8, or in UTF-16 with a byte-order mark
	decoder := xml.NewDecoder(limiter)
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	stack := []*element{{}}
	countBeforeStreamed := 0
	for c.err == nil {
		limiter.tokenStart = decoder.InputOffset()
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && len(stack[0].children) > 0 {
			return stack[0].children[0], nil
		}
		if err != nil {
			return nil, err
		}
		current := stack[len(stack)-1]
		switch token := token.(type) {
		case xml.StartElement:
			if token.Name.Local == streamedName {
				countBeforeStreamed = c.elementCount
			}
			if c.elementCount += 1 + len(token.Attr)/4; c.elementCount > maxElements || len(stack) > maxDepth {
				c.err = fmt.Errorf("the file's XML is %w of %d elements or %d levels of nesting; "+limitRemediation, ErrLimit, maxElements, maxDepth)
			}
			c.setError(context.Cause(c.ctx))
			stack = append(stack, &element{name: token.Name.Local, attributes: token.Attr})
		case xml.CharData:
			current.text = append(current.text, token...)
		case xml.EndElement:
			stack = stack[:len(stack)-1]
			if current.name == streamedName {
				visit(current)
				c.elementCount = countBeforeStreamed
			} else {
				stack[len(stack)-1].appendChild(current)
			}
		}
	}
	return nil, nil
}

// A tokenLimiter fails when a tag or a text is longer than maxTokenBytes, since encoding/xml holds a whole token in memory.
type tokenLimiter struct {
	reader             io.Reader
	offset, tokenStart int64
}

const maxTokenBytes = 8 << 20

// Read is called only when the decoder has consumed all that was read before.
func (l *tokenLimiter) Read(buffer []byte) (int, error) {
	if l.offset-l.tokenStart > maxTokenBytes {
		return 0, fmt.Errorf("an XML tag or text is %w of %d MiB; "+limitRemediation, ErrLimit, maxTokenBytes>>20)
	}
	n, err := l.reader.Read(buffer)
	l.offset += int64(n)
	return n, err
}
