package document

import (
	"cmp"
	"encoding/xml"
	"iter"
	"strconv"
	"strings"
)

// An element is an XML element. Names are matched without their namespace, which differs between strict and
// transitional files. Its methods accept a nil receiver, which stands for an absent element.
type element struct {
	name       string
	attributes []xml.Attr
	children   []*element
	text       []byte
}

// appendChild replaces an AlternateContent element, which holds the same content several times, with one alternative.
func (e *element) appendChild(child *element) {
	if child.name != "AlternateContent" {
		e.children = append(e.children, child)
	} else if chosen := cmp.Or(child.child("Choice"), child.child("Fallback")); chosen != nil {
		e.children = append(e.children, chosen.children...)
	}
}

func (e *element) localName() string {
	if e == nil {
		return ""
	}
	return e.name
}

func (e *element) content() string {
	if e == nil {
		return ""
	}
	return string(e.text)
}

func (e *element) childList() []*element {
	if e == nil {
		return nil
	}
	return e.children
}

// child follows a path of names, taking the first match at each step.
func (e *element) child(path ...string) *element {
	if len(path) == 0 {
		return e
	}
	for child := range e.childrenNamed(path[0]) {
		return child.child(path[1:]...)
	}
	return nil
}

func (e *element) childrenNamed(name string) iter.Seq[*element] {
	return func(yield func(*element) bool) {
		for _, child := range e.childList() {
			if child.name == name && !yield(child) {
				return
			}
		}
	}
}

// findAll returns the outermost descendants with the given name, in document order.
func (e *element) findAll(name string) (found []*element) {
	for _, child := range e.childList() {
		if child.name == name {
			found = append(found, child)
		} else {
			found = append(found, child.findAll(name)...)
		}
	}
	return found
}

// find returns the first descendant with the given name.
func (e *element) find(name string) *element {
	for _, child := range e.childList() {
		if child.name == name {
			return child
		}
		if found := child.find(name); found != nil {
			return found
		}
	}
	return nil
}

func (e *element) attr(name string) string {
	return e.findAttr(func(n xml.Name) bool { return n.Local == name })
}

// relationshipID returns an attribute such as r:id, which an element can have beside a plain id.
func (e *element) relationshipID(name string) string {
	return e.findAttr(func(n xml.Name) bool { return n.Local == name && strings.HasSuffix(n.Space, "/relationships") })
}

func (e *element) findAttr(matches func(xml.Name) bool) string {
	if e != nil {
		for _, attribute := range e.attributes {
			if matches(attribute.Name) {
				return attribute.Value
			}
		}
	}
	return ""
}

// intAttr returns defaultValue if the attribute is absent or not a 32-bit integer.
func (e *element) intAttr(name string, defaultValue int) int {
	value, err := strconv.ParseInt(e.attr(name), 10, 32)
	if err != nil {
		return defaultValue
	}
	return int(value)
}

func (e *element) boolAttr(name string) bool {
	value := e.attr(name)
	return value == "1" || value == "true"
}

// isEnabled evaluates a WordprocessingML on/off property, which is on if it is present without a value.
func (e *element) isEnabled() bool {
	value := e.attr("val")
	return e != nil && value != "0" && value != "false" && value != "off"
}
