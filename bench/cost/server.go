package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/bench/internal/work"
)

// A scriptedServer is an OpenAI-compatible server for one measurement. It checks that each request has the results of all
// earlier steps.
type scriptedServer struct {
	workload
	format replyFormat
	// flush sends each chunk on its own, and not as the buffer fills.
	flush bool

	mu            sync.Mutex
	replies       map[int]int // by run
	lastReplyTime time.Time
	lastGap       time.Duration
	firstError    error
}

var (
	jobNumber = regexp.MustCompile(`job #(\d+)\.`)
	streaming = regexp.MustCompile(`"stream": ?true`)
)

func (s *scriptedServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	var run, step int
	if err == nil {
		run, step, err = s.advance(body)
	}
	if err != nil {
		s.mu.Lock()
		s.firstError = cmp.Or(s.firstError, err)
		s.mu.Unlock()
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	time.Sleep(s.delay)
	reply := s.buildReply(run, step, bytes.Contains(body, []byte(`"name":"python"`)))
	reply.usage = fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, len(body)/4, s.job.Chunks, len(body)/4+s.job.Chunks)
	s.mu.Lock()
	s.lastReplyTime = time.Now()
	s.mu.Unlock()
	if at := bytes.LastIndex(body, []byte(`"stream":`)); at >= 0 && streaming.Match(body[at:]) {
		reply.stream(w, s.flush)
	} else {
		reply.send(w)
	}
}

// advance finds which reply of which run a request is for.
func (s *scriptedServer) advance(body []byte) (run, step int, err error) {
	match := jobNumber.FindSubmatch(body)
	if match == nil {
		return 0, 0, errors.New("a request lacks its task")
	}
	run, _ = strconv.Atoi(string(match[1]))
	s.mu.Lock()
	step, s.lastGap = s.replies[run], time.Since(s.lastReplyTime)
	s.replies[run]++
	s.mu.Unlock()
	switch {
	case step > s.job.Steps:
		err = fmt.Errorf("run %d went on after its answer", run)
	case step == 0:
	case s.blocks != nil:
		if expected := s.blocks[step-1].expectedOutput; !bytes.Contains(body, []byte(expected)) {
			err = fmt.Errorf("block %d did not print %s: %s", step, expected, body[max(0, len(body)-500):])
		}
	case bytes.Count(body, []byte(work.Lookup(""))) < step || !bytes.Contains(body, []byte(work.Lookup(formatKey(step-1)))):
		err = fmt.Errorf("run %d lacks a result after %d steps: %s", run, step, body[max(0, len(body)-500):])
	}
	return run, step, err
}

// checkCompletion returns an error unless every run made exactly the expected requests.
func (s *scriptedServer) checkCompletion() error {
	for run := range s.job.Runs {
		if s.firstError == nil && s.replies[run] != s.job.Steps+1 {
			return fmt.Errorf("run %d asked for %d replies of %d", run, s.replies[run], s.job.Steps+1)
		}
	}
	return s.firstError
}

func formatKey(step int) string { return fmt.Sprintf("key-%d", step) }

type reply struct {
	text                  []string
	id, tool, args, usage string
}

// buildReply sends code as a native call if the request offers the tool python, and otherwise in the text.
func (s *scriptedServer) buildReply(run, step int, offersPython bool) reply {
	r := reply{text: slices.Repeat([]string{work.Chunk}, s.job.Chunks), id: fmt.Sprintf("call_%d_%d", run, step)}
	last := step == s.job.Steps
	source := fmt.Sprintf("print(%s(key=%q))", work.Tool, formatKey(step))
	if last {
		source = fmt.Sprintf("final_answer(%q)", work.Answer(run))
	} else if s.blocks != nil {
		source = s.blocks[step].source
	}
	switch {
	case s.format == fencedCode && offersPython:
		r.tool, r.args = "python", fmt.Sprintf(`{"code":%s}`, quote(source))
	case s.format == fencedCode:
		r.text = append(r.text, "\n```python\n", source, "\n```")
	case s.format == taggedCode:
		r.text = append(r.text, "\n<code>\n", source, "\n</code>")
	case !last:
		r.tool, r.args = work.Tool, fmt.Sprintf(`{"key":%q}`, formatKey(step))
	case s.format == nativeCallsOnly:
		r.tool, r.args = "final_answer", fmt.Sprintf(`{"answer":%q}`, work.Answer(run))
	default:
		r.text = append(r.text, work.Answer(run))
	}
	return r
}

const responseHeaderFields = `"id":"chatcmpl-0123456789","created":1790000000,"model":"scripted"`

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always marshals
	return quoted
}

func (r reply) formatEnding() (calls, reason string) {
	if r.tool == "" {
		return "", "stop"
	}
	return fmt.Sprintf(`"tool_calls":[{"index":0,"id":%q,"type":"function","function":{"name":%q,"arguments":%s}}]`, r.id, r.tool, quote(r.args)), "tool_calls"
}

func (r reply) send(w http.ResponseWriter) {
	calls, reason := r.formatEnding()
	if calls != "" {
		calls += ","
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{%s,"object":"chat.completion","choices":[{"index":0,"message":{%s"role":"assistant","content":%s},"finish_reason":%q}],%s}`,
		responseHeaderFields, calls, quote(strings.Join(r.text, "")), reason, r.usage)
}

func (r reply) stream(w http.ResponseWriter, flush bool) {
	w.Header().Set("Content-Type", "text/event-stream")
	chunk := func(delta, reason string) {
		fmt.Fprintf(w, `data: {%s,"object":"chat.completion.chunk","choices":[{"index":0,"delta":{%s},"finish_reason":%s}]}`+"\n\n", responseHeaderFields, delta, reason)
		if flush {
			_ = http.NewResponseController(w).Flush() // a client that leaves early fails checkCompletion
		}
	}
	chunk(`"role":"assistant","content":""`, "null")
	for _, text := range r.text {
		chunk(`"content":`+string(quote(text)), "null")
	}
	calls, reason := r.formatEnding()
	if calls != "" {
		chunk(calls, "null")
	}
	chunk("", strconv.Quote(reason))
	fmt.Fprintf(w, `data: {%s,"object":"chat.completion.chunk","choices":[],%s}`+"\n\ndata: [DONE]\n\n", responseHeaderFields, r.usage)
}
