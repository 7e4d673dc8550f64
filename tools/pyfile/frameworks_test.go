package pyfile_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/tools/pyfile"
)

const smolagentsHeader = `
from smolagents import *
@tool
def stock(item: str) -> int:
    """Count an item.

    Args:
        item: Its name.
    """
    return 42
agent = CodeAgent(tools=[stock], model=InferenceClientModel())
`

const stockSignature = "stock(item: str) -> int  # Count an item. (item: Its name.)"

func openSource(t *testing.T, python, source string) *pyfile.File {
	t.Helper()
	file, err := pyfile.Open(t.Context(), writeToolFile(t, source), pyfile.Options{Python: python})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func TestLoadingStartsNoServer(t *testing.T) {
	// listen_on_port fails if a server holds the port, and if loading has left listening disabled for tools.
	const probe = `
import socket, threading, http.server
with socket.socket() as _free:
    _free.bind(("127.0.0.1", 0))
    PORT = _free.getsockname()[1]
def _serve(): http.server.HTTPServer(("127.0.0.1", PORT), http.server.BaseHTTPRequestHandler).serve_forever()
def listen_on_port() -> bool:
    for thread in threading.enumerate():
        if thread.name == "server": thread.join(60)
    socket.create_server(("127.0.0.1", PORT)).close()
    return True
`
	for name, test := range map[string]struct{ variable, modules, source string }{
		"GradioUI":    {"ERRAND_PYTHON", "json", "from smolagents import GradioUI\nGradioUI(agent).launch()"},
		"http.server": {"ERRAND_PYTHON", "json", "_serve()"},
		"thread":      {"ERRAND_PYTHON", "json", "threading.Timer.name = 'server'\nthreading.Timer(0.1, _serve).start()"},
		"uvicorn":     {"ERRAND_PYTHON", "uvicorn", "from uvicorn import run\nrun(agent, host='127.0.0.1', port=PORT)"},
		"gradio": {"ERRAND_TEST_GRADIO6", "gradio", "import os\nos.environ['GRADIO_ANALYTICS_ENABLED'] = 'False'\nimport gradio\n" +
			"gradio.Interface(lambda task: agent.run(task), 'text', 'text').launch(server_port=PORT)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := openSource(t, requirePython(t, test.variable, test.modules), smolagentsHeader+probe+test.source)
			assertCalls(t, file, [3]string{"stock", `{"item":"nails"}`, "42"}, [3]string{"listen_on_port", `{}`, "true"})
		})
	}
}

func TestToolsDefinedAfterRun(t *testing.T) {
	python := requirePython(t, "ERRAND_PYTHON", "json")
	file := openSource(t, python, "from __future__ import annotations\n"+smolagentsHeader+`
answer = agent.run("How many nails?")
summary = answer.upper()
print(summary)
PRICES = {}
PRICES.update(nails=3)
@tool
def price(item: str, unit: OnlyForTypeCheckers = None) -> int:
    return PRICES[item]
agent.tools["price"] = price
agent.run("What do they cost?")
raise SystemExit("the end of the program was executed")
`)
	assertSignatures(t, file, stockSignature+"\nprice(item: str, unit: Any = None) -> int")
	assertCalls(t, file, [3]string{"price", `{"item":"nails"}`, "3"})

	for source, expected := range map[string]string{
		"if True:\n  agent.run('x')\n  @tool\n  def late() -> int: ...": "line 15 defines a tool",
		"agent.run('x')\nprint(misspelled)\ndef late(): ...":            "NameError",
	} {
		_, err := pyfile.Open(t.Context(), writeToolFile(t, smolagentsHeader+source), pyfile.Options{Python: python})
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got %v, expected %q", source, err, expected)
		}
	}
}

func TestToolAttributesAssigned(t *testing.T) {
	python := requirePython(t, "ERRAND_PYTHON", "json")
	assertSignatures(t, openSource(t, python, smolagentsHeader+`
stock.description += " Use it first."
stock.name = "count_" + stock.name
stock.inputs["item"]["description"] = "In the plural."
`), "count_stock(item: str) -> int  # Count an item. Use it first. (item: In the plural.)")
	file := openSource(t, python, `
from pydantic_ai import Agent, RunContext, Tool
async def greet(ctx: RunContext[str], name: str) -> str:
    return name
hello = Tool(greet, name="hello")
hello.description = "Say hello."
Agent("model", tools=[hello, Tool(greet, name="hello", description="Say it again.")])
`)
	assertSignatures(t, file, "hello(name: str) -> str  # Say hello.\nhello_2(name: str) -> str  # Say it again.")
	assertCalls(t, file, [3]string{"hello_2", `{"name":"Lima"}`, "Lima"})
}

func TestOmittedToolsHaveNotices(t *testing.T) {
	file := openSource(t, requirePython(t, "ERRAND_PYTHON", "json"), smolagentsHeader+`
from smolagents import VisitWebpageTool, WebSearchTool
class Answer(Tool):
    name = "final_answer"
    inputs = {"answer": {"type": "any"}}
    def forward(self, answer): return answer
class Visit(VisitWebpageTool):
    def forward(self, url): return super().forward(url)[:100]
CodeAgent([Answer(), WebSearchTool(), stock])
`)
	assertSignatures(t, file, stockSignature)
	var omitted []string
	for _, notice := range file.Notices {
		omitted = append(omitted, strings.Fields(notice)[0])
	}
	if slices.Sort(omitted); !slices.Equal(omitted, []string{"Visit", "final_answer", "smolagents.WebSearchTool"}) {
		t.Errorf("got the notices %q", file.Notices)
	}
}
