package agentfile

// Package model scales the image formats that the program has registered.
import _ "golang.org/x/image/webp"
