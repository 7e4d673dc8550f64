package wire

import (
	"bytes"
	"slices"
	"strings"

	"github.com/errand/errand"
)

// A requestCache is what a Client keeps in Request.Cache: the last request, encoded, beside what it was encoded from.
// Encoded bytes are never changed, since the transport may still be reading them.
type requestCache struct {
	client      *Client
	quirks      Quirks
	staleOpaque map[string]bool // each Opaque that the server has refused
	images      imageState

	// schemaSent reports whether head has answerSchema, and schemaRejected whether the server has refused it.
	answerSchema               []byte
	schemaSent, schemaRejected bool

	system      string
	tools       []errand.ToolSpec
	head        []byte // up to the list's opening bracket
	prefixItems []byte // the items before the messages

	messages []errand.Message
	turns    []encodedTurn
}

type encodedTurn struct {
	end   int    // in messages
	items []byte // with a comma before each
}

func (c *Client) loadRequestCache(req *errand.Request) *requestCache {
	if req.Cache == nil {
		return &requestCache{client: c}
	}
	conv, ok := (*req.Cache).(*requestCache)
	if !ok || conv.client != c {
		conv = &requestCache{client: c}
		*req.Cache = conv
	}
	return conv
}

// encode gives the request's body in pieces, of which only the new ones cost any work.
func (v *requestCache) encode(req *errand.Request, q Quirks) (body [][]byte, err error) {
	if q &^= StaleReasoning; q != v.quirks {
		v.quirks, v.head, v.turns = q, nil, nil
	}
	if v.head == nil || !bytes.Equal(v.answerSchema, req.AnswerSchema) || v.system != req.System || !slices.EqualFunc(v.tools, req.Tools, sameTool) {
		answerFormat := v.buildAnswerFormat(req)
		v.answerSchema, v.schemaSent = req.AnswerSchema, answerFormat != nil
		if v.head, v.prefixItems, err = v.client.encodeHead(req, answerFormat, q); err != nil {
			return nil, err
		}
		v.system, v.tools = req.System, slices.Clone(req.Tools)
	}
	for start := v.keepUnchanged(req.Messages); start < len(req.Messages); {
		end := start + 1
		for end < len(req.Messages) && !startsTurn(&req.Messages[end]) {
			end++
		}
		items, err := encodeItems(v.client.protocol.Turn(v.buildTurn(req.Messages[start:end]), q))
		if err != nil {
			return nil, err
		}
		for _, m := range req.Messages[start:end] {
			m.Calls, m.Images = slices.Clone(m.Calls), slices.Clone(m.Images)
			v.messages = append(v.messages, m)
		}
		v.turns = append(v.turns, encodedTurn{end, items})
		start = end
	}

	body = append(make([][]byte, 0, len(v.turns)+3), v.head)
	add := func(items []byte) {
		if len(items) > 0 && len(body) == 1 {
			items = items[1:]
		}
		if len(items) > 0 {
			body = append(body, items)
		}
	}
	add(v.prefixItems)
	for _, turn := range v.turns {
		add(turn.items)
	}
	return append(body, []byte("]}")), nil
}

// keepUnchanged forgets the turns from the first changed one on, and says how many messages are left.
func (v *requestCache) keepUnchanged(messages []errand.Message) int {
	same := 0
	for same < len(messages) && same < len(v.messages) && sameMessage(&messages[same], &v.messages[same]) {
		same++
	}
	kept := 0
	for ; len(v.turns) > 0; v.turns = v.turns[:len(v.turns)-1] {
		end := v.turns[len(v.turns)-1].end
		if end <= same && (end == len(messages) || startsTurn(&messages[end])) {
			kept = end
			break
		}
	}
	v.messages = v.messages[:kept]
	return kept
}

// startsTurn is false for an empty reply, which servers refuse and so is left out.
func startsTurn(m *errand.Message) bool {
	return m.Role == errand.RoleAssistant && (len(m.Calls) > 0 || strings.TrimSpace(m.Text) != "")
}

// sameMessage is quick however long the message is, because strings and slices that share memory compare at once.
func sameMessage(a, b *errand.Message) bool {
	return a.Role == b.Role && a.Text == b.Text && a.Reasoning == b.Reasoning && a.Author == b.Author &&
		a.CallID == b.CallID && a.Tool == b.Tool && a.Failed == b.Failed && bytes.Equal(a.Opaque, b.Opaque) &&
		slices.EqualFunc(a.Calls, b.Calls, func(a, b errand.Call) bool {
			return a.ID == b.ID && a.Name == b.Name && bytes.Equal(a.Args, b.Args)
		}) &&
		slices.EqualFunc(a.Images, b.Images, func(a, b errand.Image) bool {
			return a.MediaType == b.MediaType && bytes.Equal(a.Data, b.Data)
		})
}

func sameTool(a, b errand.ToolSpec) bool {
	return a.Name == b.Name && a.Description == b.Description && bytes.Equal(a.Parameters, b.Parameters)
}

// dropReasoning leaves the messages' reasoning out from now on. Later reasoning is bound to a history without it.
func (v *requestCache) dropReasoning(messages []errand.Message) {
	v.staleOpaque, v.turns = map[string]bool{}, nil
	for _, m := range messages {
		v.staleOpaque[string(m.Opaque)] = true
	}
}

// buildAnswerFormat returns the fields that enforce req.AnswerSchema, or nil.
func (v *requestCache) buildAnswerFormat(req *errand.Request) Object {
	protocol := &v.client.protocol
	if req.AnswerSchema == nil || protocol.AnswerFormat == nil || v.schemaRejected || len(req.Tools) > 0 && !v.client.config.SchemaWithTools {
		return nil
	}
	if schema := toStrictSchema(req.AnswerSchema, protocol.RequiresAllProperties); schema != nil {
		return protocol.AnswerFormat(schema)
	}
	return nil
}

func (c *Client) encodeHead(req *errand.Request, answerFormat Object, q Quirks) (head, opening []byte, err error) {
	tools := slices.Clone(req.Tools)
	for i := range tools {
		tools[i].Name = c.encodeToolName(tools[i].Name)
		if len(tools[i].Parameters) == 0 {
			tools[i].Parameters = []byte(`{"type":"object","properties":{}}`)
		}
		tools[i] = flattenParameters(tools[i])
	}
	fields, items := c.protocol.Head(req.System, tools, q)
	mergeObjects(fields, answerFormat)
	mergeObjects(fields, c.config.ExtraBody)
	if head, err = Marshal(fields); err != nil {
		return nil, nil, err
	}
	if opening, err = encodeItems(items); err != nil {
		return nil, nil, err
	}
	if head = head[:len(head)-1]; len(fields) > 0 {
		head = append(head, ',')
	}
	return append(head, `"`+c.protocol.List+`":[`...), opening, nil
}

// encodeItems writes a list's items with a comma before each.
func encodeItems(items []any) ([]byte, error) {
	if len(items) == 0 {
		return nil, nil
	}
	list, err := Marshal(items)
	if err != nil {
		return nil, err
	}
	list[0] = ','
	return list[:len(list)-1], nil
}
