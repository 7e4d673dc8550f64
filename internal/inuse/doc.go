// Package inuse reports whether any process has a file open for writing, and counts how often such a file is closed.
package inuse
