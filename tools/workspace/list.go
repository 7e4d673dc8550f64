package workspace

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/workspacefs"
)

const maxListedFiles = 500_000

type listInput struct {
	Path string `json:"path,omitempty"`
}

func (w *Workspace) listFiles(ctx context.Context, in listInput) (errand.Output, error) {
	d, err := w.FS().Open(ctx)
	if err != nil {
		return errand.Output{}, err
	}
	defer d.Close()
	found, err := selectFiles(ctx, d, in.Path)
	if err != nil {
		return errand.Output{}, err
	}
	dir, files, notes := found.dir, found.files, found.notes
	if errand.FromCode(ctx) {
		output, err := toListOutput(files)
		output.Warning = found.ignoredNote
		return output, err
	}
	lines := make([]string, len(files))
	for i, rel := range files {
		lines[i] = quoteName(rel)
	}
	text, remaining := fitLines(append(lines, notes...))
	if remaining > 0 {
		text, remaining = fitLines(summarizeDirectories(dir, files))
		if remaining > 0 {
			text += fmt.Sprintf("\n… and %d more", remaining)
		}
		text += fmt.Sprintf("\n[%d files in all. To see others, give path a folder or a pattern, such as a*.csv.]", len(files))
	}
	return errand.Output{Text: joinLines(cmp.Or(text, "There are no files."), found.ignoredNote)}, nil
}

func joinLines(lines ...string) string {
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n")
}

// A fileSelection holds the files that the path argument of list_files or search_files stands for.
type fileSelection struct {
	dir         string
	files       []string
	notes       []string // on directories that show no file
	ignoredNote string
}

// selectFiles returns the files of name, which is a file, a directory, a pattern, or empty for the whole workspace.
// It leaves out what .gitignore ignores, unless name is given and has no other files.
func selectFiles(ctx context.Context, d *workspacefs.Directory, name string) (selection fileSelection, err error) {
	dir, pattern := cmp.Or(name, "."), ""
	if kind, _ := d.StatKind(dir); kind == workspacefs.KindNone && strings.ContainsAny(dir, "*?") {
		dir, pattern = splitGlob(dir)
	}
	if dir, err = d.Resolve(dir, true); err != nil {
		return selection, err
	}
	if info, err := d.Lstat(dir); err != nil {
		return selection, addSuggestions(d, dir, err)
	} else if !info.IsDir() {
		return fileSelection{dir: dir, files: []string{dir}}, nil
	}
	selection, err = collectFiles(ctx, d, dir, pattern, newIgnoreFilter(d, dir))
	if err == nil && name != "" && len(selection.files) == 0 && selection.ignoredNote != "" {
		return collectFiles(ctx, d, dir, pattern, nil)
	}
	return selection, err
}

// collectFiles returns the files under dir that match pattern, if there is one, and that filter, if not nil, does not ignore.
func collectFiles(ctx context.Context, d *workspacefs.Directory, dir, pattern string, filter *ignoreFilter) (selection fileSelection, err error) {
	selection.dir = dir
	emptyDirectory, ignoredCount := "", 0 // the last directory, until it is found to have an entry
	noteEmptyDirectory := func(next string) {
		if emptyDirectory != "" && !workspacefs.IsWithin(next, emptyDirectory) && pattern == "" {
			selection.notes = append(selection.notes, quoteName(emptyDirectory)+"/ (empty)")
		}
		emptyDirectory = ""
	}
	err = d.Walk(dir, func(rel string, entry fs.DirEntry, err error) error {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && rel == dir:
			return workspacefs.WrapError(rel, err)
		case err != nil:
			emptyDirectory, selection.notes = "", append(selection.notes, quoteName(rel)+"/ (cannot be read)")
			return nil
		case !d.IsVisible(rel, entry):
			return fs.SkipDir
		case !entry.IsDir() && pattern != "" && !matchGlob(pattern, strings.TrimPrefix(rel, dir+"/")):
			return nil
		}
		noteEmptyDirectory(rel)
		switch isIgnored := filter != nil && filter.isIgnored(rel, entry.IsDir()); {
		case isIgnored && ignoredCount >= maxListedFiles:
			return fs.SkipDir
		case isIgnored && !entry.IsDir():
			ignoredCount++
		case isIgnored:
		case entry.IsDir():
			emptyDirectory = rel
		case len(selection.files) == maxListedFiles:
			return fmt.Errorf("there are more files than the limit of %d; use a smaller directory", maxListedFiles)
		default:
			selection.files = append(selection.files, rel)
		}
		return nil
	})
	noteEmptyDirectory("")
	selection.ignoredNote = filter.describe(ignoredCount, ignoredCount >= maxListedFiles)
	return selection, err
}

// splitGlob parts a pattern from the directory before it.
func splitGlob(glob string) (dir, pattern string) {
	dir, _ = path.Split(glob[:strings.IndexAny(glob, "*?")])
	return cmp.Or(dir, "."), glob[len(dir):]
}

// matchGlob matches the end of a path, in any letter case, so that *.csv and **/*.csv both look at any depth.
func matchGlob(pattern, rel string) bool {
	pattern, rel = strings.ToLower(strings.ReplaceAll(pattern, "**/", "")), strings.ToLower(rel)
	for strings.Count(rel, "/") > strings.Count(pattern, "/") {
		_, rel, _ = strings.Cut(rel, "/")
	}
	matched, _ := path.Match(pattern, rel)
	return matched
}

// summarizeDirectories gives each directory within dir one line, ahead of the files that are in dir itself.
func summarizeDirectories(dir string, files []string) []string {
	var directories, own []string
	counts := map[string]int{}
	for _, rel := range files {
		name, _, deeper := strings.Cut(strings.TrimPrefix(rel, dir+"/"), "/")
		if !deeper {
			own = append(own, quoteName(rel))
		} else if counts[name]++; counts[name] == 1 {
			directories = append(directories, name)
		}
	}
	for i, name := range directories {
		directories[i] = fmt.Sprintf("%s/ (%d files)", quoteName(path.Join(dir, name)), counts[name])
	}
	return append(directories, own...)
}

// fitLines joins as many lines as fill a page, and counts the rest.
func fitLines(lines []string) (text string, remaining int) {
	chars := 0
	for i, line := range lines {
		if chars += utf8.RuneCountInString(line) + 1; chars > pageChars {
			return strings.Join(lines[:i], "\n"), len(lines) - i
		}
	}
	return strings.Join(lines, "\n"), 0
}

func toListOutput(items []string) (errand.Output, error) {
	if len(items) == 0 {
		return errand.Output{Value: json.RawMessage("[]")}, nil
	}
	value, err := lenientjson.Marshal(items)
	return errand.Output{Value: value}, err
}

// quoteName quotes a name that would not stay on one line.
func quoteName(rel string) string {
	if !utf8.ValidString(rel) || strings.ContainsFunc(rel, unicode.IsControl) {
		return strconv.Quote(rel)
	}
	return rel
}
