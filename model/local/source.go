package local

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// source is where a model comes from.
type source struct {
	name    string // what Ollama calls the model
	id      string // tells sources apart
	version string // changes when the model must be imported again

	// fetch returns the model's files, and may keep them in the given directory.
	fetch func(ctx context.Context, downloads string) (modelFiles, error)
}

// modelFiles maps each name that a model's file is known by to its path on disk.
type modelFiles map[string]string

// templateFile is the name that Hugging Face gives to a chat template written for Ollama.
const templateFile = "template"

// metadataFiles are the files that describe safetensors weights.
var metadataFiles = []string{
	"added_tokens.json", "chat_template.jinja", "config.json", "generation_config.json",
	"preprocessor_config.json", "processor_config.json", "special_tokens_map.json",
	"tokenizer.json", "tokenizer.model", "tokenizer_config.json",
}

var (
	hubID            = regexp.MustCompile(`^(\w[\w.-]{0,95}/(\w[\w.-]{0,95}))(?::([\w.-]+))?$`)
	invalidNameChars = regexp.MustCompile(`[^a-z0-9.]+`)
)

// resolveSource reads ref as a path if that exists, and otherwise as a Hugging Face id.
func resolveSource(ref string, opts Options) (source, error) {
	path := ref
	// A shell does not expand the ~ in local/~/models.
	if rest, ok := strings.CutPrefix(ref, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return source{}, err
		}
		path = filepath.Join(home, rest)
	}
	info, err := os.Stat(path)
	if err == nil {
		return resolvePath(path, info.IsDir())
	}
	id := hubID.FindStringSubmatch(ref)
	if id == nil || isGGUF(id[1]) {
		return source{}, fmt.Errorf("expected a Hugging Face id such as owner/name, a directory or a GGUF file: %w", err)
	}
	return source{
		name:    modelName(id[2]),
		id:      strings.ToLower(ref),
		version: "main",
		fetch: func(ctx context.Context, downloads string) (modelFiles, error) {
			return newHub(id[1], opts).fetch(ctx, id[3], downloads)
		},
	}, nil
}

func resolvePath(path string, isDir bool) (source, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return source{}, err
	}
	found := modelFiles{}
	if isDir {
		entries, err := os.ReadDir(path)
		if err != nil {
			return source{}, err
		}
		var names []string
		for _, e := range entries {
			names = append(names, e.Name())
		}
		if names, err = selectFiles(names, ""); err != nil {
			return source{}, err
		}
		for _, name := range names {
			found[name] = filepath.Join(path, name)
		}
	} else {
		if !splitGGUF.MatchString(path) {
			found[ggufName] = path
		} else {
			for _, part := range listParts(path) {
				found[filepath.Base(part)] = part
			}
		}
		siblingPath := filepath.Join(filepath.Dir(path), templateFile)
		if info, err := os.Stat(siblingPath); err == nil && !info.IsDir() {
			found[templateFile] = siblingPath
		}
	}

	var fingerprints []string
	for _, name := range slices.Sorted(maps.Keys(found)) {
		info, err := os.Stat(found[name])
		if err != nil {
			return source{}, err
		}
		if !info.Mode().IsRegular() {
			return source{}, fmt.Errorf("%s is not a regular file", found[name])
		}
		fingerprints = append(fingerprints, fmt.Sprintln(name, info.Size(), info.ModTime().UnixNano()))
	}
	return source{
		name:    modelName(strings.TrimSuffix(filepath.Base(path), ".gguf")),
		id:      path,
		version: shortHash(strings.Join(fingerprints, "")),
		fetch:   func(context.Context, string) (modelFiles, error) { return found, nil },
	}, nil
}

// selectFiles picks a model's files from the names in a directory or repository: the safetensors if there
// are any and no quantization is asked for, and otherwise one GGUF file or its parts.
func selectFiles(names []string, quantization string) ([]string, error) {
	matching := func(keep func(string) bool) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !keep(name) })
	}
	template := matching(func(name string) bool { return name == templateFile })
	// Adapters and Mistral's "consolidated" second copy of the weights have other names.
	weights := matching(func(name string) bool {
		return strings.HasPrefix(name, "model") && strings.HasSuffix(name, ".safetensors")
	})
	if len(weights) > 0 && quantization == "" {
		if !slices.Contains(names, "config.json") {
			return nil, errors.New("there are safetensors weights but no config.json to describe them")
		}
		described := matching(func(name string) bool { return slices.Contains(metadataFiles, name) })
		return slices.Concat(described, template, weights), nil
	}

	all := matching(func(name string) bool { return isGGUF(name) && !strings.Contains(name, "mmproj") })
	if len(all) == 0 {
		return nil, errors.New("found no weights to import: expected model*.safetensors or a GGUF file")
	}
	quantized := regexp.MustCompile(`(?i)(^|[-._])` + regexp.QuoteMeta(cmp.Or(quantization, "Q4_K_M")) + `(-\d+-of-\d+)?(\.gguf)?$`)
	chosen := matching(func(name string) bool { return slices.Contains(all, name) && quantized.MatchString(name) })
	if len(chosen) == 0 && quantization == "" {
		chosen = all
	}
	for i, name := range chosen {
		chosen[i] = listParts(name)[0]
	}
	if chosen = slices.Compact(chosen); len(chosen) != 1 {
		return nil, fmt.Errorf("choose one GGUF file, by its path or as owner/name:FILE, from %q", all)
	}
	parts := listParts(chosen[0])
	for _, part := range parts {
		if !slices.Contains(names, part) {
			return nil, fmt.Errorf("the model has %d parts, and %s is missing", len(parts), part)
		}
	}
	return append(template, parts...), nil
}

func isGGUF(name string) bool { return strings.EqualFold(filepath.Ext(name), ".gguf") }

// modelName makes a name that both Ollama and every file system accept.
func modelName(s string) string {
	s = invalidNameChars.ReplaceAllString(strings.ToLower(s), "-")
	return cmp.Or(strings.Trim(s[:min(len(s), 60)], "-."), "model")
}

func shortHash(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:6])
}
