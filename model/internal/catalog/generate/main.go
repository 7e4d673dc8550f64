// Command generate writes catalog.tsv and LICENSE.litellm from the latest release of LiteLLM, which it downloads with pip.
package main

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	directory, err := os.MkdirTemp("", "catalog")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	download := exec.CommandContext(ctx, "python3", "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--dest", directory, "litellm")
	if output, err := download.CombinedOutput(); err != nil {
		return fmt.Errorf("pip download litellm: %w\n%s", err, output)
	}
	wheels, _ := filepath.Glob(filepath.Join(directory, "litellm-*.whl"))
	if len(wheels) != 1 {
		return fmt.Errorf("expected one wheel, found %q", wheels)
	}
	wheel, err := zip.OpenReader(wheels[0])
	if err != nil {
		return err
	}
	defer wheel.Close()
	return writeFiles(wheel, strings.Split(filepath.Base(wheels[0]), "-")[1])
}

func writeFiles(wheel fs.FS, version string) error {
	license, err := fs.ReadFile(wheel, "litellm-"+version+".dist-info/licenses/LICENSE")
	if err != nil {
		return err
	}
	data, err := fs.ReadFile(wheel, "litellm/model_prices_and_context_window_backup.json")
	if err != nil {
		return err
	}
	var records map[string]record
	if err := json.Unmarshal(data, &records); err != nil {
		return err
	}
	now := time.Now().UTC()
	entries := convertRecords(records, now)
	var table bytes.Buffer
	fmt.Fprintf(&table, "# Generated on %s from LiteLLM %s (MIT license, Berri AI). DO NOT EDIT.\n", now.Format(time.DateOnly), version)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		line, err := json.Marshal(entries[name])
		if err != nil {
			return err
		}
		fmt.Fprintf(&table, "%s\t%s\n", name, line)
	}
	if err := os.WriteFile("LICENSE.litellm", license, 0o644); err != nil {
		return err
	}
	return os.WriteFile("catalog.tsv", table.Bytes(), 0o644)
}
