// Cost measures the CPU, memory and time that Errand and its peers take for the same work against a scripted model.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/errand/errand/bench/internal/report"
	"github.com/errand/errand/bench/internal/work"
)

type options struct {
	workloads, contestants string
	python, profiles       string
	rounds, runs           int
	flush                  bool
	bin, tempDirectory     string
}

// A sample has seconds and bytes.
type sample map[metric]float64

// An entry is a contestant in a workload.
type entry struct{ workload, contestant string }

func main() {
	log.SetFlags(0)
	if len(os.Args) > 2 && os.Args[1] == "usage-of" {
		used, err := measureProcessTree(os.Args[2:])
		if err = errors.Join(err, json.NewEncoder(os.Stdout).Encode(used)); err != nil {
			log.Fatal(err)
		}
		return
	}
	o := options{bin: os.Getenv("BENCH_BIN")}
	flag.StringVar(&o.workloads, "workloads", "", "the workloads, with commas; by default all")
	flag.StringVar(&o.contestants, "contestants", "", "the contestants, with commas; by default all")
	flag.StringVar(&o.python, "python", os.Getenv("BENCH_PYTHON"), "a Python that has scripts/requirements/bench.txt")
	flag.StringVar(&o.profiles, "profiles", "", "a directory for CPU profiles of Errand's library, taken in an extra round")
	flag.IntVar(&o.rounds, "rounds", 3, "how often each is measured")
	flag.IntVar(&o.runs, "runs", 0, "the number of runs in each workload that has several, in place of its own")
	flag.BoolVar(&o.flush, "flush", false, "send each chunk of a stream on its own")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) (err error) {
	selectedWorkloads, err := report.SelectByName(listWorkloads(), func(w workload) string { return w.name }, o.workloads)
	if err != nil {
		return err
	}
	selectedContestants, err := report.SelectByName(listContestants(), func(c contestant) string { return c.name }, o.contestants)
	if err != nil {
		return err
	}
	selectedContestants = slices.DeleteFunc(selectedContestants, func(c contestant) bool {
		return !slices.ContainsFunc(selectedWorkloads, func(w workload) bool { return slices.Contains(w.contestantNames, c.name) })
	})
	if len(selectedContestants) == 0 || o.rounds < 1 {
		return errors.New("these flags leave nothing to measure")
	}
	for i := range selectedWorkloads {
		if w := &selectedWorkloads[i]; o.runs > 0 && w.job.Runs > 1 {
			w.job.Runs, w.description = o.runs, fmt.Sprintf("changed to %d runs", o.runs)
		}
	}
	if o.tempDirectory, err = os.MkdirTemp("", "errand-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(o.tempDirectory)
	o.bin = cmp.Or(o.bin, o.tempDirectory)
	for _, c := range selectedContestants {
		if err := buildAndWarmUp(ctx, o, c); err != nil {
			return err
		}
	}
	samples := map[entry][]sample{}
	for round := range o.rounds {
		for _, w := range selectedWorkloads {
			for _, c := range selectedContestants {
				if !slices.Contains(w.contestantNames, c.name) {
					continue
				}
				s, err := measureOnce(ctx, o, w, c)
				if err == nil && round == 0 && o.profiles != "" && c.module == "." {
					err = writeProfile(ctx, o, w, c)
				}
				if err != nil {
					return err
				}
				log.Printf("Round %d, %s, %s: %s", round+1, w.name, c.name, w.metrics[0].format(s[w.metrics[0]]))
				samples[entry{w.name, c.name}] = append(samples[entry{w.name, c.name}], s)
			}
		}
	}
	printSummary(selectedWorkloads, selectedContestants, samples)
	return nil
}

// buildAndWarmUp builds a contestant and runs it once, which fills the caches that a user's second run would find.
func buildAndWarmUp(ctx context.Context, o options, c contestant) error {
	log.Printf("Preparing %s", c.name)
	if err := c.build(ctx, o.bin); err != nil {
		return err
	}
	all := listWorkloads()
	_, err := measureOnce(ctx, o, all[slices.IndexFunc(all, func(w workload) bool { return slices.Contains(w.contestantNames, c.name) })], c)
	return err
}

func writeProfile(ctx context.Context, o options, w workload, c contestant) (err error) {
	if w.job.Profile, err = filepath.Abs(filepath.Join(o.profiles, w.name+"-"+c.name+".pprof")); err != nil {
		return err
	}
	if err := os.MkdirAll(o.profiles, 0o777); err != nil {
		return err
	}
	_, err = measureOnce(ctx, o, w, c)
	return err
}

// measureOnce runs workload w once in a new process of contestant c, and serves as its model.
func measureOnce(ctx context.Context, o options, w workload, c contestant) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	w.job.Chunks = cmp.Or(w.job.Chunks, 20)
	model := &scriptedServer{workload: w, format: c.format, flush: o.flush, replies: map[int]int{}}
	server := httptest.NewServer(model)
	defer server.Close()
	w.job.Contestant, w.job.URL = c.name, server.URL+"/v1"
	command, err := c.buildCommandLine(o, w.job)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var printed bytes.Buffer
	cmd := exec.CommandContext(ctx, self, append([]string{"usage-of"}, command...)...)
	if cmd.Dir, err = os.MkdirTemp(o.tempDirectory, ""); err != nil {
		return nil, err
	}
	defer os.RemoveAll(cmd.Dir)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Join(o.tempDirectory, "home"), "LANG=C.UTF-8", "ERRAND_PYTHON=" + o.python}
	cmd.Stderr = &printed
	output, err := cmd.Output()
	server.Close()
	if err == nil && c.isCommand() && !strings.Contains("\n"+strings.ReplaceAll(printed.String(), "Final answer: ", "\n"), "\n"+work.Answer(0)) {
		err = errors.New("it did not print the answer")
	}
	var used sample
	if err := cmp.Or(errors.Join(err, model.checkCompletion()), json.Unmarshal(output, &used)); err != nil {
		return nil, fmt.Errorf("%s, %s: %w\n%.4000s", w.name, c.name, err, &printed)
	}
	used[blockTime] = model.lastGap.Seconds()
	return used, nil
}
