//go:build !linux

package main

import "errors"

func measureProcessTree([]string) (sample, error) {
	return nil, errors.New("counting a program with all its descendants needs Linux")
}
