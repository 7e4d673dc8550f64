package smallmodel

import (
	"slices"
	"strings"
)

// A Step is a call that the model made, with what happened within it.
type Step struct {
	Code   string // empty unless the call is a block
	Result string
	// Changes has the arguments of each file change that the call made.
	Changes []string

	IsCurrent  bool // it belongs to the current task
	Failed     bool
	CalledTool bool // it is or made a call of a tool other than Python
	GotResult  bool // such a call succeeded
	Untracked  bool // it may have changed files without the journal
}

// Evidence is an answer, with everything that could support it.
type Evidence struct {
	Task, Answer string
	// AnswerCode is the block that passed Answer to final_answer, if one did.
	AnswerCode string
	// AnswerCalls are the successful calls of tools that AnswerCode made.
	AnswerCalls []Call
	// TaskContext has the list of files.
	TaskContext string
	// Given has the other texts that the model did not write: instructions, tasks and variables.
	Given []string
	Steps []Step
	// Functions are the tools that return the application's own data.
	Functions []Function

	HasFileTools, HasVars, HasImages, CanRunCode bool
}

// Certainty says how sure it is that an answer needs support. Below Certain, the task may be small talk or general knowledge.
type Certainty int

// The degrees of certainty.
const (
	Possible Certainty = iota // the agent has files or tools that the task could be about
	Likely                    // the task names a column or a tool, and the answer has a figure
	Certain
)

// A Finding describes an answer that nothing supports.
type Finding struct {
	Certainty Certainty
	// Reason is for the user, and Feedback for the model.
	Reason, Feedback string
}

// Verify returns nil if the answer is supported, or is not about files or tools.
func (e *Evidence) Verify() *Finding {
	if finding := e.verifyChoice(); finding != nil {
		return finding
	}
	source := summarizeSource(e.AnswerCode)
	isWritten := e.AnswerCode == "" || source.hasConstantAnswer && !source.hasArithmetic
	if isWritten && e.hasFalseClaim() {
		return &Finding{Certain, "it reports a change to a file, and no such change was made",
			"No such change has been made to any file. " + e.formatRequest("makes the change") + " If no change is needed, say that none was made."}
	}
	access := e.traceAccess()
	if access.succeeded || e.HasImages {
		if !isWritten || e.HasImages {
			return nil
		}
		known := newFigureSet(slices.Concat(access.results, access.code, e.Given, []string{e.Task, e.TaskContext})...)
		missing := known.addArithmetic(newFigureSet(append(access.results, e.Task)...)).listMissing(e.Answer)
		// A digit may be a count of what a result lists, unless it is the whole answer.
		if i := slices.IndexFunc(missing, func(f figure) bool { return !isCount(f) || f.text == e.Answer }); i >= 0 {
			return &Finding{Certain, "no executed code or call produced its figure " + missing[i].text,
				"Your answer has a number that is in no output. " + e.formatRequest("computes each number from the data")}
		}
		return nil
	}
	certainty, needsData := e.assessTask(access, isWritten)
	if !needsData {
		return nil
	}
	return &Finding{certainty, "no code or call that reads the files or uses the tools succeeded", e.formatRequest("does the task with the real data") + " Do not guess."}
}

func (e *Evidence) formatRequest(purpose string) string {
	if e.CanRunCode {
		return "Write one short block of Python that " + purpose + "."
	}
	return "Call a tool that " + purpose + "."
}

// hasFalseClaim reports whether the answer claims a change that no step made.
func (e *Evidence) hasFalseClaim() bool {
	if !e.HasFileTools && e.TaskContext == "" {
		return false
	}
	taskNamesFile := findFileNames(e.Task) != nil
	var changes, results []string
	for _, step := range e.Steps {
		if step.IsCurrent || isQuestion(e.Task) && !taskNamesFile { // "What did you change?" is about earlier tasks
			if step.Untracked {
				return false
			}
			changes = append(changes, step.Changes...)
		}
		if step.CalledTool || summarizeSource(step.Code).accessesFiles {
			results = append(results, step.Result)
		}
	}
	changedNames := findFileNames(strings.Join(changes, "\n"))
	return slices.ContainsFunc(findChangeClaims(e.Answer, taskNamesFile), func(claim string) bool {
		if changes != nil {
			return findFileNames(claim) != nil && changedNames != nil && len(selectMentioned(claim, changedNames)) == 0
		}
		// An answer may report what a file says about changes, such as a log.
		verb := getClaimPatterns().change.FindString(claim)
		return !slices.ContainsFunc(results, func(result string) bool { return Mentions(result, strings.Trim(verb, " .,:")) })
	})
}

// dataAccess says what the steps did to obtain data.
type dataAccess struct {
	attempted, succeeded bool     // in the current task
	succeededEarlier     bool     // in an earlier one
	results, code        []string // of the steps whose figures the model did not make up
}

func (e *Evidence) traceAccess() (access dataAccess) {
	fileNames, _ := listFiles(e.TaskContext)
	hasData := e.HasVars // in a variable
	for _, step := range e.Steps {
		source := summarizeSource(step.Code)
		importsFile := slices.ContainsFunc(fileNames, func(name string) bool {
			module, isModule := strings.CutSuffix(name, ".py")
			return isModule && Mentions(step.Code, module)
		})
		usesData := step.CalledTool || step.Changes != nil || !source.isConstant && (source.accessesFiles || importsFile || hasData || len(selectMentioned(step.Code, fileNames)) > 0)
		succeeded := usesData && !step.Failed || step.GotResult
		hasData = hasData || usesData
		if step.IsCurrent {
			access.attempted, access.succeeded = access.attempted || usesData, access.succeeded || succeeded
		} else {
			access.succeededEarlier = access.succeededEarlier || succeeded
		}
		if usesData || source.hasArithmetic && hasData || !e.hasNewOperands(step.Code) {
			access.results = append(access.results, step.Result)
		}
		if usesData && !source.hasConstantAnswer {
			access.code = append(access.code, step.Code)
		}
	}
	return access
}

// hasNewOperands reports whether code has a number of several digits that the user did not give.
func (e *Evidence) hasNewOperands(code string) bool {
	missing := newFigureSet(append(slices.Clip(e.Given), e.Task, "10 100")...).listMissing(code)
	return slices.ContainsFunc(missing, func(f figure) bool { return !isCount(f) })
}

// assessTask is for a task in which no data was obtained. It reports whether the answer may have needed some.
func (e *Evidence) assessTask(access dataAccess, isWritten bool) (certainty Certainty, needsData bool) {
	fileNames, columns := listFiles(e.TaskContext)
	hasNewFigure := !isWritten && e.hasNewOperands(e.AnswerCode)
	if isWritten {
		hasNewFigure = len(newFigureSet(slices.Concat(access.results, e.Given, []string{e.Task})...).listMissing(e.Answer)) > 0
	}
	namesFile := len(selectMentioned(e.Task, fileNames)) > 0
	if isWritten && !hasNewFigure {
		quotesHeader := len(selectMentioned(e.Answer, columns)) > len(selectMentioned(e.Task, columns))+1
		quotesResult := len(newFigureSet(append(slices.Clip(e.Given), e.Task)...).listMissing(e.Answer)) > 0
		reportsFailure := access.attempted && getClaimPatterns().negation.MatchString(e.Answer)
		if isQuestion(e.Answer) || quotesHeader || reportsFailure || quotesResult && (!namesFile || access.attempted || access.succeededEarlier) {
			return Possible, false
		}
		if access.succeededEarlier && !access.attempted { // a follow-up, which the history may answer
			return Possible, namesFile
		}
	}
	hasSource := len(e.Functions) > 0 || len(fileNames) > 0
	namesSource := len(selectMentioned(e.Task, append(columns, listNameWords(e.Functions)...))) > 0
	switch {
	case namesFile || access.attempted && hasSource && isWritten:
		return Certain, true
	case !isWritten && !hasNewFigure: // arithmetic on the task's own figures
		return Possible, false
	case namesSource && hasNewFigure:
		return Likely, true
	case !isWritten:
		return Possible, hasSource
	}
	quotesList := !hasNewFigure && len(selectMentioned(e.Answer, fileNames)) > 0
	refersToFiles := e.HasFileTools && (findFileNames(e.Task) != nil || getClaimPatterns().file.MatchString(e.Task))
	return Possible, !quotesList && (len(e.Functions) > 0 || hasSource && hasNewFigure || namesSource || refersToFiles)
}
