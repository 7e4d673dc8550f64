package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/agentfile"
	"github.com/errand/errand/cmd/errand/internal/term"
	"github.com/errand/errand/internal/batch"
	"github.com/errand/errand/internal/eval"
	"github.com/errand/errand/internal/treehash"
	"github.com/errand/errand/model"
)

func (a *app) evalCommand() *cobra.Command {
	var only []string
	var resultsPath string
	jobCount := 1
	cmd := &cobra.Command{
		Use:   "eval FILE",
		Short: "Measure an agent on tasks with known answers",
		Args:  a.requireArgCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			tasks, err := eval.Load(args[0])
			if err != nil {
				return usageError{err}
			}
			if tasks = slices.DeleteFunc(tasks, func(t eval.Task) bool {
				return only != nil && !slices.Contains(only, t.ID) && !slices.Contains(only, t.Kind)
			}); len(tasks) == 0 {
				return usagef("no task has an id or kind that --only names")
			}
			return a.runEval(cmd.Context(), args[0], tasks, cmp.Or(resultsPath, strings.TrimSuffix(args[0], filepath.Ext(args[0]))+".results.jsonl"), jobCount)
		},
	}
	cmd.Flags().StringArrayVar(&only, "only", nil, "run only the tasks of this id or kind, `NAME`; repeatable")
	cmd.Flags().StringVar(&resultsPath, "results", "", "the `FILE` of results, by default beside the tasks")
	cmd.Flags().Var(positiveIntValue{&jobCount}, "jobs", "run at most `N` tasks at once (default 1)")
	a.addAgentFlags(cmd)
	a.addOutputFlags(cmd)
	return cmd
}

func (a *app) runEval(ctx context.Context, tasksPath string, tasks []eval.Task, resultsPath string, jobCount int) error {
	s, err := a.resolveSettings(nil)
	if err != nil {
		return err
	}
	if s.Spec.Workspace != "" {
		return usagef(`each task gets a workspace of its own, from its "files"; name none`)
	}
	s.Shared = true
	run := &evalRun{app: a, settings: s}
	if run.results, err = batch.OpenJournal[eval.Result](resultsPath); err != nil {
		return usagef("%w; name another file with --results", err)
	}
	defer run.results.Close()
	if run.data, err = eval.OpenDataVersions(run.results, resultsPath, statNonDataFiles(tasksPath, s.Spec.File)); err != nil {
		return usagef("%w; name another file with --results", err)
	}
	defer func() {
		if closeErr := run.data.Close(); closeErr != nil {
			a.warn("The next run may repeat the tasks: %v.", closeErr)
		}
	}()
	if err := run.loadAgents(tasks); err != nil {
		return err
	}
	all, err := run.runTasks(ctx, tasks, jobCount)
	if err != nil {
		return err
	}
	a.progress.PrintNote(term.Dim, "The results, with their events, are in %s.", resultsPath)
	a.progress.ClearStatus()
	return a.printEvalSummary(all, resultsPath)
}

// statNonDataFiles describes the files at paths, and those that the output is redirected to. They are often in a tool's directory.
func statNonDataFiles(paths ...string) (infos []fs.FileInfo) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			infos = append(infos, info)
		}
	}
	for _, stream := range []*os.File{os.Stdout, os.Stderr} {
		if info, err := stream.Stat(); err == nil {
			infos = append(infos, info)
		}
	}
	return infos
}

// An evalRun holds what the tasks of one errand eval share.
type evalRun struct {
	*app
	settings        *settings
	specs           map[string]*agentfile.Spec // by the Agent of a task
	options         agentfile.Options
	baseFingerprint string
	results         *batch.Journal[eval.Result]
	data            *eval.DataVersions
}

// loadAgents loads the agents of tasks, and determines the versions of their data.
func (r *evalRun) loadAgents(tasks []eval.Task) error {
	r.specs = map[string]*agentfile.Spec{"": r.settings.Spec}
	for _, task := range tasks {
		if r.specs[task.Agent] == nil {
			spec, err := agentfile.Load(task.Agent)
			if err != nil {
				return usagef("task %s: %w", task.ID, err)
			}
			if err := r.flags.applyTo(spec); err != nil {
				return err
			}
			spec.Anchor(r.settings.Dir)
			r.specs[task.Agent] = spec
		}
		for _, path := range r.copySpec(task).ListDataPaths(agentfile.Options{}) {
			if isComplete, err := r.data.Add(path); err != nil {
				return err
			} else if !isComplete {
				r.warn("Only the first %d entries of %s are checked for changes. Give the tool a smaller dir.", treehash.MaxEntries, path)
			}
		}
	}
	return nil
}

// copySpec returns the task's agent, without its workspace if the task has its own.
func (r *evalRun) copySpec(task eval.Task) *agentfile.Spec {
	spec := new(*r.specs[task.Agent])
	if task.HasFiles() {
		spec.Workspace = ""
	}
	return spec
}

func (r *evalRun) runTasks(ctx context.Context, tasks []eval.Task, jobCount int) ([]eval.Result, error) {
	// One model serves all the tasks, so a local one is loaded once.
	base, err := r.buildAgent(ctx, r.settings)
	if err != nil {
		return nil, err
	}
	defer base.Close()
	if r.options, err = r.newBuildOptions(ctx, r.settings, base.Agent.Model); err != nil {
		return nil, err
	}
	if r.baseFingerprint, err = base.Spec.Fingerprint(r.options); err != nil {
		return nil, err
	}
	all, progress := make([]eval.Result, len(tasks)), r.startBatchProgress(len(tasks))
	indexes := func(yield func(int, error) bool) {
		for i := 0; i < len(tasks) && yield(i, nil); {
			i++
		}
	}
	return all, batch.Run(ctx, jobCount, indexes, func(ctx context.Context, i int) (err error) {
		if all[i], err = r.runTask(ctx, tasks[i]); err != nil {
			return fmt.Errorf("task %s: %w\nThe same command resumes from there", tasks[i].ID, err)
		}
		if progress.addTask(all[i].Usage); all[i].Solved {
			r.progress.PrintNote(term.Dim, "✓ %s", tasks[i].ID)
		} else {
			r.progress.PrintNote(term.Yellow, "✗ %s: %s", tasks[i].ID, all[i].Reason)
		}
		return nil
	})
}

// computeKey returns the key of the task's result, which changes with the task, the agent, its tools' code and data, and Errand's version.
func (r *evalRun) computeKey(task eval.Task, spec *agentfile.Spec) (key batch.Key, err error) {
	fingerprint := ""
	if task.Agent != "" {
		if fingerprint, err = spec.Fingerprint(r.options); err != nil {
			return key, err
		}
	}
	var dataVersions []batch.Key
	for _, path := range spec.ListDataPaths(agentfile.Options{}) {
		dataVersions = append(dataVersions, r.data.Version(path))
	}
	return batch.ComputeKey(task, r.baseFingerprint, fingerprint, dataVersions, r.version)
}

// runTask returns the task's result without its events. It runs the task only if r.results has no current result.
func (r *evalRun) runTask(ctx context.Context, task eval.Task) (eval.Result, error) {
	spec := r.copySpec(task)
	key, err := r.computeKey(task, spec)
	if err != nil {
		return eval.Result{}, err
	}
	if cached, found, err := r.results.Find(key); found {
		cached.Events, cached.Reused = nil, true
		return cached, err
	}
	if task.HasFiles() {
		dir, err := os.MkdirTemp("", "errand-eval-")
		if err != nil {
			return eval.Result{}, err
		}
		defer os.RemoveAll(dir)
		if err := task.WriteFiles(dir); err != nil {
			return eval.Result{}, err
		}
		spec.Workspace = dir
	}
	options := r.options
	if task.Agent != "" {
		if options, err = r.newBuildOptions(ctx, &settings{Spec: spec, Dir: r.settings.Dir, Shared: true}, options.Model); err != nil {
			return eval.Result{}, err
		}
	}
	built, err := agentfile.Build(ctx, spec, options)
	if err != nil {
		return eval.Result{}, usageError{err}
	}
	defer built.Close()
	var attachments taskInput
	if err := attachments.attachFiles(ctx, built.Attach, r.decoder); err != nil {
		return eval.Result{}, err
	}
	result, err := runAndGrade(ctx, r.instrumentAgent(ctx, built.Agent), task, attachments, spec.Workspace)
	if result.Key = key; err == nil {
		err = r.results.Append(key, result)
	}
	result.Events = nil
	return result, err
}

// runAndGrade runs and grades a task. It returns only errors that the agent did not cause, such as a provider's.
func runAndGrade(ctx context.Context, agent *errand.Agent, task eval.Task, attachments taskInput, dir string) (eval.Result, error) {
	agent.Notify = nil // the session is deleted before anyone could approve
	startTime := time.Now()
	run, err := agent.Run(ctx, task.Task+attachments.text, attachments.inputs...)
	seconds := time.Since(startTime).Seconds()
	events := run.Session.Events(0)
	_ = run.Session.Delete(context.WithoutCancel(ctx)) // a failure leaves only a temporary directory
	if ctx.Err() != nil || len(events) == 0 || errors.As(err, new(*model.Error)) && !errors.Is(err, errand.ErrContextFull) {
		return eval.Result{}, cmp.Or(err, ctx.Err())
	}
	if err == nil || errors.Is(err, errand.ErrLimit) || errors.Is(err, errand.ErrUnverified) {
		err = task.Grade(run.Answer, dir)
	}
	result := eval.Result{
		ID: task.ID, Kind: task.Kind, Solved: err == nil, Answer: run.Answer, Status: run.Status,
		Steps: run.Steps, Usage: run.Usage, Seconds: seconds, Events: events,
	}
	if err != nil {
		result.Reason = err.Error()
	}
	return result, nil
}

func (a *app) printEvalSummary(all []eval.Result, resultsPath string) error {
	byKind, reusedCount := map[string][]eval.Result{}, 0
	for _, result := range all {
		if result.Reused {
			reusedCount++
		}
		if a.flags.JSON {
			if err := a.writeJSON(result); err != nil {
				return err
			}
		} else if result.Kind != "" {
			byKind[result.Kind] = append(byKind[result.Kind], result)
		}
	}
	var rows [][]string
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		rows = append(rows, formatSummaryRow(kind, byKind[kind]))
	}
	out := a.stderr
	if !a.flags.JSON {
		out = a.stdout
		out.PrintTable([]string{"KIND", "SOLVED", "TOKENS A TASK", "STEPS A TASK", "SECONDS A TASK", "COST A TASK"}, append(rows, formatSummaryRow("all", all)))
	}
	if reusedCount > 0 {
		out.PrintLine(term.Yellow, "Reused from an earlier run: %d of %d results. A change to a remote server is not detected.\n"+
			"To run them again, delete %s, or name another file with --results.", reusedCount, len(all), resultsPath)
	}
	return nil
}

func formatSummaryRow(name string, results []eval.Result) []string {
	var solved, steps, seconds float64
	var usage errand.Usage
	for _, r := range results {
		if r.Solved {
			solved++
		}
		usage, steps, seconds = usage.Add(r.Usage), steps+float64(r.Steps), seconds+r.Seconds
	}
	n := float64(len(results))
	tokens, meanCost := float64(usage.Total()), errand.Cost{USD: usage.Cost.USD / n, Known: usage.Cost.Known}
	return []string{name, fmt.Sprintf("%.0f of %.0f", solved, n), fmt.Sprintf("%.0f", tokens/n), fmt.Sprintf("%.1f", steps/n), fmt.Sprintf("%.1f", seconds/n), meanCost.String()}
}
