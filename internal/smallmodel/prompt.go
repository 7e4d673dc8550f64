package smallmodel

import (
	_ "embed"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/replyparser"
	"github.com/errand/errand/internal/schema"
)

// GuestSource is the Python module with the rules that apply within the interpreter.
//
//go:embed guest/smallmodel.py
var GuestSource string

// CodeRequest follows a task that names a table.
const CodeRequest = "\n\nStart with one short block of Python that does this with the real file. Do not guess."

// A Function is a tool as the model's code can call it.
type Function struct {
	Name        string
	Signature   string
	Description string   // without those of the parameters
	Required    []string // parameter names
	IsAgent     bool
}

// An example keeps a small model's code short. Without one, the model writes its own versions of the tools.
type example struct{ task, code string }

const bookFunction = "get_book(title: str) -> dict  # A book, as a dict with pages and year."

var (
	sumExample = example{
		"Tom has read 30 pages of a book, and Ann twice as many. How many have they read?",
		"tom = 30\nann = 2 * tom\nfinal_answer(tom + ann)",
	}
	tableExample = example{
		"How many trips in trips.csv are over 20 km?",
		"df = pd.read_csv(\"trips.csv\")\nfinal_answer(len(df[df[\"km\"] > 20]))",
	}
	fileExample = example{"Copy poem.txt to poem.bak.", `shutil.copy("poem.txt", "poem.bak")`}
	callExample = example{
		"How long are Emma and Dracula together?",
		"emma = get_book(\"Emma\")\ndracula = get_book(\"Dracula\")\nfinal_answer(emma[\"pages\"] + dracula[\"pages\"])",
	}
)

// A CodePrompt is the code style of small-model mode, in which fenced blocks execute.
type CodePrompt struct {
	// Functions leaves out the file tools: a small model that is told of read_file takes its text for a table.
	Functions    []Function
	HasFileTools bool
	// Packages are the importable packages to announce.
	Packages []string
}

// selectExamples returns what is most like the code that the model has to write.
func (p *CodePrompt) selectExamples() []example {
	switch {
	case len(p.Functions) == 0 && p.HasFileTools && slices.Contains(p.Packages, "pandas"):
		return []example{tableExample, fileExample} // with the first alone, it says that it cannot change files
	case len(p.Functions) == 0:
		return []example{sumExample}
	case slices.ContainsFunc(p.Functions, func(f Function) bool { return !f.IsAgent }):
		return []example{sumExample, callExample} // with the second alone, it calls a function for everything
	}
	const task = "Who wrote Dracula, and when?"
	return []example{{task, "answer = " + p.Functions[0].Name + "(\"" + task + "\")\nfinal_answer(answer)"}}
}

// String returns the system prompt.
func (p *CodePrompt) String() string {
	examples := p.selectExamples()
	before, after := "For example:", "That was only an example."
	if slices.Contains(examples, callExample) {
		before = "For example, with " + bookFunction
		after = "Those were only examples. Get each fact that the task does not give from a function."
	}
	if len(p.Functions) > 0 {
		after += " These functions are ready to call:"
	}
	imports := "You can import only the standard library."
	if len(p.Packages) > 0 {
		imports = "You can import " + strings.Join(p.Packages, ", ") + " and the standard library."
	}
	lines := []string{"You do tasks by writing Python, and are shown what it prints. Variables last. " + imports +
		" Answer small talk in plain text. For a task, reply with one short block. " + before}
	for _, e := range examples {
		lines = append(lines, "Task: "+e.task, replyparser.FenceCode(e.code))
	}
	lines = append(lines, "", after)
	for _, function := range p.Functions {
		lines = append(lines, function.Signature)
	}
	return strings.Join(lines, "\n")
}

// Parse returns the code to execute in a reply, or else the reply's answer or error.
func (p *CodePrompt) Parse(text string, tools replyparser.Tools) (code string, reply replyparser.Reply) {
	blocks, trimmed := replyparser.FindCodeBlocks(text, tools), strings.TrimSpace(text)
	isExample := func(e example) bool { return e.code == trimmed || e.code == blocks.Code }
	switch {
	case slices.ContainsFunc(p.selectExamples(), isExample):
		return "", replyparser.Reply{Text: text, Error: "Nothing was run: that is the example. Write code for the user's task."}
	case blocks.Code != "":
		return blocks.Code, replyparser.Reply{Text: text[:blocks.End], Overrun: blocks.Overrun}
	case replyparser.LooksLikeCode(trimmed, tools):
		return trimmed, replyparser.Reply{Text: replyparser.FenceCode(trimmed)}
	}
	if match := replyparser.FindCalls(text, tools); match.Broken || len(match.Calls) > 0 || endsLikeCode(trimmed) {
		return "", replyparser.Reply{Text: text, Error: "Nothing was run. Tools are Python functions here: call them in a ```python block."}
	}
	return "", replyparser.Reply{Text: text, Answer: trimmed}
}

// endsLikeCode reports whether the last line of prose is a call of final_answer, or the signature of an invented function.
func endsLikeCode(text string) bool {
	last := text[strings.LastIndexByte(text, '\n')+1:]
	return strings.HasPrefix(last, "final_answer(") || last == text && strings.Contains(last, ") -> ") && strings.Contains(last, "  # ")
}

// SuggestFunctions names the real functions after an exception which suggests that the model invented others.
// After a KeyError it names those that are not in the block and whose result type or description has the key.
func (p *CodePrompt) SuggestFunctions(code, exceptionType, traceback string) string {
	var calls []string
	_, key, _ := strings.CutLast(traceback, "KeyError: ")
	key = strings.Trim(key, `'"`)
	for _, function := range p.Functions {
		declaration, _, _ := strings.Cut(function.Signature, "#")
		_, resultType, _ := strings.Cut(declaration, "->")
		if exceptionType == "NameError" || exceptionType == "ModuleNotFoundError" ||
			exceptionType == "KeyError" && Mentions(resultType+" "+function.Description, key) && !Mentions(code, function.Name) {
			calls = append(calls, function.Name+"("+strings.Join(function.Required, ", ")+")")
		}
	}
	switch {
	case calls == nil:
		return ""
	case exceptionType == "KeyError":
		return "To get " + key + ", also call " + strings.Join(calls, " or ") + "."
	}
	return "You can call " + strings.Join(calls, ", ") + "."
}

// FrameTask returns the text of a task that follows a list of files. If it names a table among them, it asks for code, since a
// small model would otherwise answer at once with invented figures. For other files that request makes the code worse.
// A task that names none is labelled, since the model would otherwise continue the list with a task of its own, in place of answering small talk.
func FrameTask(task, taskContext string) string {
	fileNames, _ := listFiles(taskContext)
	switch mentioned := selectMentioned(task, fileNames); {
	case slices.ContainsFunc(mentioned, isTable):
		return task + CodeRequest
	case len(fileNames) > 0 && len(mentioned) == 0:
		return "The user says: " + task
	}
	return task
}

func isTable(fileName string) bool {
	return slices.Contains([]string{".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".parquet"}, strings.ToLower(path.Ext(fileName)))
}

// DropGuess returns a reply whose code was executed, without the prose before the code if that has a figure.
// The model wrote the figure before it saw a result, and would repeat it in place of that result.
func DropGuess(reply string) string {
	if start := findBlocks(reply).Start; strings.ContainsFunc(reply[:start], unicode.IsDigit) {
		return reply[start:]
	}
	return reply
}

// findBlocks finds the Python in a reply without knowing the tools.
func findBlocks(reply string) replyparser.CodeBlocks {
	return replyparser.FindCodeBlocks(reply, func(string) (*schema.Schema, bool) { return nil, false })
}
