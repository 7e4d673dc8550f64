package workspacefs

import (
	"maps"
	"slices"
	"strings"
)

// A pathTree maps paths to values. Moving a directory moves the values under it in constant time.
type pathTree[T any] struct {
	value    T
	name     string
	parent   *pathTree[T]
	children map[string]*pathTree[T]
}

// lookUp returns the node of rel, and creates it if there is none.
func (t *pathTree[T]) lookUp(rel string) *pathTree[T] {
	for name := range strings.SplitSeq(rel, "/") {
		t = t.child(name)
	}
	return t
}

func (t *pathTree[T]) child(name string) *pathTree[T] {
	if t.children[name] == nil {
		t.setChild(name, &pathTree[T]{})
	}
	return t.children[name]
}

func (t *pathTree[T]) setChild(name string, child *pathTree[T]) {
	if t.children == nil {
		t.children = map[string]*pathTree[T]{}
	}
	if old := t.children[name]; old != nil {
		old.parent = nil
	}
	t.children[name], child.parent, child.name = child, t, name
}

// move gives the node at from the path to, and detaches the node that had that path.
func (t *pathTree[T]) move(from, to string) *pathTree[T] {
	node := t.lookUp(from)
	delete(node.parent.children, node.name)
	target := t.lookUp(to)
	target.parent.setChild(target.name, node)
	return node
}

// pathTo returns the path of node, or false if node is detached from t.
func (t *pathTree[T]) pathTo(node *pathTree[T]) (string, bool) {
	var names []string
	for ; node != nil && node != t; node = node.parent {
		names = append(names, node.name)
	}
	slices.Reverse(names)
	return strings.Join(names, "/"), node == t
}

// walk calls visit for each node in post-order, sorted by name. Its descendantMatched is whether visit returned true
// for a descendant of the node.
func (t *pathTree[T]) walk(prefix string, visit func(rel string, value T, descendantMatched bool) bool) (matched bool) {
	for _, name := range slices.Sorted(maps.Keys(t.children)) {
		child := t.children[name]
		descendantMatched := child.walk(prefix+name+"/", visit)
		matched = visit(prefix+name, child.value, descendantMatched) || descendantMatched || matched
	}
	return matched
}
