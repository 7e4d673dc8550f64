package workspacefs

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/pathutil"
)

// A Visibility says how much of its [Stage] a process sees.
type Visibility int

// The visibilities.
const (
	VisibleToNone    Visibility = iota // nothing is staged, and approval is requested at each operation
	VisibleToOpens                     // stat and directory listings show the workspace
	VisibleToLookups                   // all system calls show the stage
)

// EnableStaging sets the Visibility of a process whose system calls are intercepted.
func (a *Access) EnableStaging(interceptsLookups bool) {
	if a.Visibility = VisibleToOpens; interceptsLookups {
		a.Visibility = VisibleToLookups
	}
}

// DescribeVisibility tells the model if the process may have seen outdated information on a staged file, and otherwise returns "".
func (a *Access) DescribeVisibility() string {
	if a.Visibility != VisibleToOpens || a.Stage.IsEmpty() {
		return ""
	}
	return "Some writes needed approval, so they were staged. Reading those files gave the new content, but stat and directory listings did not show it yet."
}

// AsksBeforeWrites reports whether the policy asks before creating or editing an ordinary file.
func (a *Access) AsksBeforeWrites(ctx context.Context) bool {
	return slices.ContainsFunc([]string{CreateTool, EditTool}, func(name string) bool {
		tool := a.newTool(ctx, Operation{Tool: name})
		if tool.ConfirmIf != nil {
			tool.ConfirmIf = func(context.Context, json.RawMessage) string { return "" } // as for an ordinary file
		}
		verdict, _ := errand.ScopeFrom(ctx).ApplyPolicy(ctx, tool, json.RawMessage(`{"path":"*","python":"write"}`))
		return verdict == errand.Ask
	})
}

// NamesGuardedFile reports whether text names a file of the workspace that needs approval for every change.
func (a *Access) NamesGuardedFile(text string) bool {
	if a.fsys.Dir == "" {
		return false
	}
	names := slices.Concat(InstructionNames, SkillDirectories, []string{SkillFileName})
	workspace, _ := a.fsys.Path(nil) // Begin reports the error
	for _, guarded := range slices.Concat(a.fsys.Instructions, a.fsys.Guarded) {
		absolute, _ := filepath.Abs(guarded)
		if extension, isPattern := strings.CutPrefix(filepath.Base(guarded), "*"); isPattern {
			names = append(names, extension)
		} else if rel, err := filepath.Rel(workspace, pathutil.Resolve(absolute)); guarded != "" && err == nil && filepath.IsLocal(rel) {
			names = append(names, rel)
		}
	}
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(text, name) })
}

// RequiresCommit reports whether the staged changes must be committed before op: it depends on them and cannot be staged itself,
// or it may pause the run.
func (a *Access) RequiresCommit(ctx context.Context, op Operation) bool {
	if a.Stage.IsEmpty() || op.isInGit() {
		return false
	}
	switch {
	case op.Action == ActionCommit:
		return true
	case op.IsRead():
		return a.getVerdict(ctx, op, ReadTool) == errand.Ask
	}
	isTouching, isStageable := a.inspectStaging(ctx, op)
	return !isStageable && (isTouching || a.getVerdict(ctx, op, a.chooseTool(ctx, op)) == errand.Ask && !a.isCoveredByOpenDatabase(ctx, op))
}

// inspectStaging reports whether op depends on a staged change, and whether op can be staged.
func (a *Access) inspectStaging(ctx context.Context, op Operation) (isTouching, isStageable bool) {
	if a.Visibility == VisibleToNone || op.IsRead() {
		return false, false
	}
	_ = a.update(ctx, func(d *Directory) error {
		s := &a.Stage
		rels, err := d.resolveOperation(op)
		if err != nil {
			return nil
		}
		affectsDescendants := op.Action == ActionRmdir || op.isRename()
		isTouching = slices.ContainsFunc(rels, func(rel string) bool { return s.Covers(rel) || affectsDescendants && s.ancestors[rel] })
		isCopyable := func(rel string) bool { return s.Covers(rel) || d.isCopyable(ctx, rel) }
		switch {
		case op.OpensForWriting():
			// A database is created in this mode. It has no diff, and its engine needs the real file.
			mayBeDatabase := op.MayOpenDatabase() && s.getKind(d, rels[0]) == KindNone
			isStageable = isTouching || !mayBeDatabase && isCopyable(rels[0])
		case op.Action == ActionMkdir:
			isStageable = isTouching || a.Visibility == VisibleToLookups
		case op.isRename():
			isStageable = isTouching && s.getKind(d, rels[0]) != KindDirectory && isCopyable(rels[0]) && isCopyable(rels[1])
		default:
			isStageable = isTouching && op.Action != ActionSymlink && op.Action != ActionLink
		}
		return nil
	})
	return isTouching, isStageable
}

// isCopyable reports whether rel is absent, a directory, or a file whose changes can be shown as a diff and applied to a copy.
func (d *Directory) isCopyable(ctx context.Context, rel string) bool {
	info, err := d.root.Lstat(rel)
	if err != nil || info.IsDir() {
		return true
	}
	if _, linkCount, _ := identifyFile(info); linkCount > 1 || toKind(info.Mode()) != KindFile || info.Size() > maxDiffFileSize {
		return false
	}
	_, isWAL := d.findDatabase(rel)
	return !isWAL && !d.isDatabase(rel) && !d.lookUpNode(rel).value.hasWriters() && d.statOrUnknown(ctx, rel).Hash != ""
}

func (d *Directory) resolveOperation(op Operation) (rels []string, err error) {
	rels = op.listPaths()
	for i, name := range rels {
		if rels[i], err = d.Resolve(name, op.followsLastLink()); err != nil {
			return nil, err
		}
	}
	return rels, nil
}

// deferApproval notes that op needs approval, which the commit of the stage will request.
func (a *Access) deferApproval(ctx context.Context, op Operation, reason string) {
	_ = a.update(ctx, func(*Directory) error { // the operation fails with the same error
		s := &a.Stage
		if !slices.ContainsFunc(s.approvals, func(other deferredApproval) bool { return other.tool == op.Tool && other.reason == reason }) {
			s.approvals = append(s.approvals, deferredApproval{op.Tool, reason, op.Arguments})
		}
		return nil
	})
}

func (a *Access) applyToStage(ctx context.Context, op Operation) (file *os.File, err error) {
	err = a.update(ctx, func(d *Directory) error {
		rels, err := d.resolveOperation(op)
		if err == nil {
			file, err = a.Stage.apply(ctx, d, op, rels)
		}
		return err
	})
	return file, err
}

// apply performs op, whose paths resolve to rels, on the stage.
func (s *Stage) apply(ctx context.Context, d *Directory, op Operation, rels []string) (file *os.File, err error) {
	rel := rels[0]
	if err := s.checkOperation(d, op, rels); err != nil {
		return nil, err
	}
	for i, rel := range rels {
		if err := s.addEntry(ctx, d, rel, i == 0 && op.Action != ActionRemove && op.Flag&os.O_TRUNC == 0); err != nil {
			return nil, err
		}
	}
	switch target := s.getPath(rel); op.Action {
	case ActionMkdir:
		err = os.Mkdir(target, op.Perm.Perm()|0o700)
	case ActionRemove, ActionRmdir:
		err = os.RemoveAll(target)
	case ActionRename, ActionReplace:
		err = os.Rename(target, s.getPath(rels[1]))
	case ActionChmod:
		var mode fs.FileMode
		if mode, err = op.parseMode(); err == nil {
			err = os.Chmod(target, mode)
		}
	case ActionChtimes:
		s.retimed[rel], err = true, os.Chtimes(target, op.AccessTime, op.ModTime)
	default:
		file, err = os.OpenFile(target, op.Flag, op.Perm.Perm())
	}
	return file, WrapError(rel, err)
}

// checkOperation returns the error that op would give if the staged changes were in the workspace.
func (s *Stage) checkOperation(d *Directory, op Operation, rels []string) error {
	rel, last := rels[0], rels[len(rels)-1]
	kind := s.getKind(d, rel)
	isCreation := op.Action == ActionMkdir || op.OpensForWriting() && op.Flag&os.O_CREATE != 0
	switch {
	case kind == KindNone && !isCreation || s.getKind(d, path.Dir(last)) == KindNone:
		return WrapError(last, fs.ErrNotExist)
	case s.getKind(d, path.Dir(last)) != KindDirectory:
		return newNotDirectoryError(path.Dir(last))
	case kind != KindNone && (op.Action == ActionMkdir || op.Flag&flagsExclusive == flagsExclusive):
		return newExistsError(rel)
	case op.Action == ActionRename && s.getKind(d, last) != KindNone:
		return newExistsError(last)
	case op.Action == ActionRmdir && kind != KindDirectory:
		return newNotDirectoryError(rel)
	case op.Action == ActionRmdir && s.hasEntries(d, rel):
		return Errorf(syscall.ENOTEMPTY, "the directory %s is not empty", rel)
	case (op.Action == ActionRemove || op.OpensForWriting() || op.isRename()) && s.getKind(d, last) == KindDirectory:
		return NewIsDirectoryError(last)
	case op.OpensForWriting() && kind == KindFile && !s.Covers(rel):
		return d.checkWritable(rel)
	}
	return nil
}

// hasEntries reports whether the process sees anything in the directory rel.
func (s *Stage) hasEntries(d *Directory, rel string) bool {
	names := s.ListEntries(rel)
	entries, _ := d.ReadDir(rel, -1)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return slices.ContainsFunc(names, func(name string) bool { return s.getKind(d, path.Join(rel, name)) != KindNone })
}
