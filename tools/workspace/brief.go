package workspace

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/smallmodel"
	"github.com/errand/errand/internal/suggest"
	"github.com/errand/errand/internal/truncate"
	"github.com/errand/errand/internal/workspacefs"
)

const (
	maxSampledEntries   = 2000 // entries that a brief or a suggestion looks at
	maxBriefNames       = 20
	maxScannedTaskBytes = 8 << 10
	headerChars         = 200
)

// Brief tells the model the names of the files, the header of each table among them, and what the user has just undone.
// It looks at a bounded part of the directory, and is empty if there is nothing to tell.
func (w *Workspace) Brief(ctx context.Context) string {
	scope := errand.ScopeFrom(ctx)
	if scope == nil || !w.FS().Exists(scope.Session()) { // a run that writes no file creates no directory
		return ""
	}
	brief := ""
	_ = w.FS().Update(ctx, func(d *workspacefs.Directory) error {
		// A task after a crash may never start a process again.
		if err := d.SettleInterruptedWrites(ctx); err != nil {
			return err
		}
		brief = describeUndo(d) + describeFiles(d, w.loadSample(d), findSmallModelTask(scope))
		return nil
	})
	return strings.TrimSpace(brief)
}

// findSmallModelTask returns the text of the current task in small-model mode, and otherwise "".
func findSmallModelTask(scope *errand.Scope) string {
	if !scope.SmallModel() {
		return ""
	}
	for _, event := range slices.Backward(scope.Session().Events(0)) {
		if event.Type == errand.EventTask && event.Place == scope.Path() {
			return truncate.Bytes(event.Message.Text, maxScannedTaskBytes)
		}
	}
	return ""
}

func describeUndo(d *workspacefs.Directory) string {
	reversals := d.ListReversals()
	names := reversals.Paths
	if len(names) == 0 {
		return ""
	}
	for i, rel := range names {
		names[i] = quoteName(rel)
	}
	again := ""
	if reversals.Count > 1 { // a brief that equals the last one is not shown
		again = fmt.Sprintf(" (undo %d)", reversals.Count)
	}
	verb := "undid"
	if reversals.HasRedo && reversals.HasUndo {
		verb = "undid or redid"
	} else if reversals.HasRedo {
		verb = "redid"
	}
	return fmt.Sprintf("The user %s your changes to %s%s.\n", verb, joinFirst(names, maxBriefNames), again)
}

// describeFiles lists first the files that task names.
func describeFiles(d *workspacefs.Directory, sample *fileSample, task string) string {
	files, isComplete, filter := sample.files, sample.isComplete, sample.filter
	if len(files) == 0 {
		return describeIgnored(d, filter)
	}
	if task != "" {
		var named, others []string
		for _, rel := range files {
			if smallmodel.Mentions(task, path.Base(rel)) {
				named = append(named, rel)
			} else {
				others = append(others, rel)
			}
		}
		files = append(named, others...)
	}
	lines := []string{"Files in the current folder:"}
	for _, rel := range files[:min(len(files), maxBriefNames)] {
		lines = append(lines, "- "+truncate.Chars(quoteName(rel), headerChars)+describeHeader(d, rel))
	}
	if more := len(files) - maxBriefNames; !isComplete {
		lines = append(lines, "… and many more.")
	} else if more > 0 {
		lines = append(lines, fmt.Sprintf("… and %d more.", more))
	}
	return joinLines(append(lines, describeIgnored(d, filter))...)
}

// sampleFiles returns the files nearest the top that .gitignore does not ignore, with dot files last, and whether they are all.
func sampleFiles(d *workspacefs.Directory, filter *ignoreFilter) (files []string, isComplete bool) {
	remaining := maxSampledEntries
	var dotFiles []string
	for queue := []string{"."}; len(queue) > 0 && remaining > 0; queue = queue[1:] {
		entries, _ := d.ReadDir(queue[0], remaining)
		remaining -= len(entries)
		for _, entry := range entries {
			switch rel := path.Join(queue[0], entry.Name()); {
			case !d.IsVisible(rel, entry), strings.HasPrefix(entry.Name(), "~$"): // Office's lock file is named like the workbook
			case filter.isIgnored(rel, entry.IsDir()):
			case entry.IsDir():
				queue = append(queue, rel)
			case strings.Contains("/"+rel, "/."):
				dotFiles = append(dotFiles, rel)
			default:
				files = append(files, rel)
			}
		}
	}
	return append(files, dotFiles...), remaining > 0
}

// describeIgnored counts the files under the roots of filter, among at most maxSampledEntries entries.
func describeIgnored(d *workspacefs.Directory, filter *ignoreFilter) string {
	fileCount, remaining := 0, maxSampledEntries
	for _, root := range filter.roots {
		dir, isDirectory := strings.CutSuffix(root, "/")
		if !isDirectory {
			fileCount++
			continue
		}
		_ = d.Walk(dir, func(rel string, entry fs.DirEntry, err error) error {
			switch remaining--; {
			case remaining < 0:
				return fs.SkipAll
			case err != nil || !d.IsVisible(rel, entry):
				return fs.SkipDir
			case !entry.IsDir():
				fileCount++
			}
			return nil
		})
	}
	return filter.describe(fileCount, remaining < 0)
}

// describeHeader gives the first line of a table, the sheets of a workbook, or the way to read a document.
func describeHeader(d *workspacefs.Directory, name string) string {
	ext := strings.ToLower(path.Ext(name))
	if ext == ".pdf" || ext == ".docx" || ext == ".pptx" {
		return " (read_file gives its text)" // the prompt of a model that writes Python does not name the tool
	} else if !slices.Contains([]string{".csv", ".tsv", ".xlsx", ".xlsm"}, ext) {
		return ""
	}
	file, info, err := d.OpenNameLocked(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	if strings.HasPrefix(ext, ".xls") {
		return describeSheets(file, info.Size())
	}
	line, note := "", ""
	for lines := scanLines(io.LimitReader(file, 4096)); line == "" && lines.Scan(); {
		line = truncate.Chars(lines.Text(), headerChars)
	}
	head := make([]byte, 4)
	if n, _ := file.ReadAt(head, 0); detectByteOrderMark(head[:n]).encoding != nil { // Python has to be told
		note = fmt.Sprintf("UTF-%d; ", 8*len(detectByteOrderMark(head[:n]).mark))
	}
	if _, err := decode([]byte(line), ""); err != nil {
		return " (not UTF-8)"
	} else if line == "" {
		return " (empty)"
	}
	return " (" + note + smallmodel.HeaderLabel + strings.ReplaceAll(line, "\t", `\t`) + ")"
}

// describeSheets names a workbook's sheets if it has several, since pandas reads the first and says nothing of the rest.
func describeSheets(file io.ReaderAt, size int64) string {
	archive, err := zip.NewReader(file, size)
	if err != nil {
		return ""
	}
	index, err := archive.Open("xl/workbook.xml")
	if err != nil {
		return ""
	}
	defer index.Close()
	var workbook struct {
		Sheets []struct {
			Name string `xml:"name,attr"`
		} `xml:"sheets>sheet"`
	}
	if xml.NewDecoder(io.LimitReader(index, 1<<20)).Decode(&workbook) != nil || len(workbook.Sheets) < 2 {
		return ""
	}
	var names []string
	for _, sheet := range workbook.Sheets {
		names = append(names, strconv.Quote(sheet.Name))
	}
	return " (sheets: " + joinFirst(names, 12) + ")"
}

// addSuggestions adds names like the one that was asked for to an error that says it is missing.
func addSuggestions(d *workspacefs.Directory, name string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	files, _ := sampleFiles(d, newIgnoreFilter(d, "."))
	requested := truncate.Head(workspacefs.FoldPath(filepath.Base(name)), 100)
	distances := map[string]int{}
	near := slices.DeleteFunc(files, func(rel string) bool {
		base := workspacefs.FoldPath(path.Base(rel))
		distances[rel] = suggest.Distance(requested, base)
		return distances[rel] > max(1, utf8.RuneCountInString(requested)/4) && trimExtension(base) != trimExtension(requested)
	})
	if len(near) == 0 {
		return fmt.Errorf("%w; list_files shows what does", err)
	}
	slices.SortStableFunc(near, func(a, b string) int { return cmp.Compare(distances[a], distances[b]) })
	near = near[:min(len(near), 3)]
	for i, rel := range near {
		near[i] = quoteName(rel)
	}
	return fmt.Errorf("%w; did you mean %s?", err, strings.Join(near, " or "))
}

func trimExtension(base string) string { return cmp.Or(strings.TrimSuffix(base, path.Ext(base)), base) }
