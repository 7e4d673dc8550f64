package python

import (
	"encoding/json"
	"path"
	"slices"
	"strconv"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/schema"
	"github.com/errand/errand/internal/workspacefs"
)

// A callRecord is what the log holds of a call.
type callRecord struct {
	Place errand.CallPath
	// Seq is that of the first event about the call.
	Seq     int
	EndSeq  int // of the finished event
	Call    errand.Call
	Kind    errand.ToolKind
	Started bool
	Output  *errand.Output // nil if it has no result yet
}

// index returns the position of a nested call within its block, from 1.
func (r callRecord) index() int {
	n, _ := strconv.Atoi(path.Base(string(r.Place)))
	return n
}

// matches reports whether calling tool with args is the logged call.
func (r callRecord) matches(tool *errand.Tool, args json.RawMessage) bool {
	return r.Call.Name == tool.Name && (*schema.Schema)(tool.Parameters).Equivalent(r.Call.Args, args)
}

// A callLog indexes the blocks of one conversation, their nested calls, and the variables of its tasks. It reads each event once.
type callLog struct {
	conversation errand.CallPath
	tool         string

	lastSeq int
	blocks  []*callRecord // that have started, in order
	byPath  map[errand.CallPath]*callRecord
	nested  map[errand.CallPath][]*callRecord // by block
	vars    []errand.Event                    // task events with variables

	lastResumeSeq, lastUndoSeq int
	// closedFiles are those that were closed at the end of the task before the current one.
	closedFiles, closedInCurrentTask []string
}

func newCallLog(conversation errand.CallPath, tool string) *callLog {
	return &callLog{conversation: conversation, tool: tool, byPath: map[errand.CallPath]*callRecord{}, nested: map[errand.CallPath][]*callRecord{}}
}

// update reads the session's new events.
func (l *callLog) update(session *errand.Session) *callLog {
	for _, event := range session.Events(l.lastSeq) {
		l.lastSeq = event.Seq
		switch event.Type {
		case errand.EventTask:
			if event.Place == l.conversation {
				l.closedFiles, l.closedInCurrentTask = l.closedInCurrentTask, nil
				if event.Data != nil {
					l.vars = append(l.vars, event)
				}
			}
		case errand.EventResume:
			l.lastResumeSeq = event.Seq
		case workspacefs.EventUndo:
			l.lastUndoSeq = event.Seq
		case eventFilesClosed:
			if event.Place == l.conversation {
				_ = json.Unmarshal(event.Data, &l.closedInCurrentTask) // a damaged list costs only the notice
			}
		case errand.EventApproval, errand.EventStarted, errand.EventFinished:
			l.applyCallEvent(&event)
		}
	}
	return l
}

func (l *callLog) applyCallEvent(event *errand.Event) {
	parent, record := event.Place.Parent(), l.byPath[event.Place]
	if record == nil {
		record = &callRecord{Place: event.Place, Seq: event.Seq, Call: *event.Call, Kind: event.Kind}
		switch {
		case parent == l.conversation && event.Call.Name == l.tool && event.Type == errand.EventStarted:
			l.blocks = append(l.blocks, record)
		case parent != "" && parent.Parent() == l.conversation && l.byPath[parent] != nil:
			l.nested[parent] = append(l.nested[parent], record)
		default:
			return
		}
		l.byPath[event.Place] = record
	}
	switch event.Type {
	case errand.EventStarted:
		record.Started = true // Call keeps the arguments that the code passed, even if an approver changed them
	case errand.EventFinished:
		output := *event.Output
		output.ErrorCode = event.ErrorCode
		record.Output, record.EndSeq = &output, event.Seq
	}
}

// listNestedCalls returns the calls that a block made, in log order.
func (l *callLog) listNestedCalls(block errand.CallPath) []callRecord {
	var records []callRecord
	for _, record := range l.nested[block] {
		records = append(records, *record)
	}
	return records
}

// splitAt returns the block at a path, and the blocks before it.
func (l *callLog) splitAt(block errand.CallPath) (current callRecord, earlier []*callRecord) {
	for i, record := range slices.Backward(l.blocks) {
		if record.Place == block {
			return *record, l.blocks[:i]
		}
	}
	return current, l.blocks
}

// collectVars returns, by their Python names, the variables of the tasks whose Seq is in (after, before).
func (l *callLog) collectVars(after, before int) map[string]json.RawMessage {
	vars := map[string]json.RawMessage{}
	for _, task := range l.vars {
		var taskVars map[string]json.RawMessage
		if after < task.Seq && task.Seq < before && json.Unmarshal(task.Data, &taskVars) == nil {
			for name, value := range taskVars {
				vars[pythonName(name)] = value
			}
		}
	}
	return vars
}
