package errandtest

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/errand/errand"
)

// Handler serves a model as a streaming Chat Completions endpoint, to test a whole program.
// Give an httptest server's URL to the model "openai/test" as its API base. A model's error becomes status 400.
func Handler(model errand.Model) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body chatRequest
		err := json.NewDecoder(r.Body).Decode(&body)
		var deltas []string
		var reply *errand.Reply
		if err == nil {
			reply, err = model.Generate(r.Context(), body.toRequest(), func(delta errand.Delta) bool {
				deltas = append(deltas, delta.Text)
				return true
			})
		}
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			_ = json.NewEncoder(w).Encode(object{"error": object{"message": err.Error()}})
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		send := func(chunk object) {
			data, _ := json.Marshal(chunk)
			_, _ = fmt.Fprintf(w, "data: %s\n\n", data)
		}
		for _, delta := range deltas {
			send(object{"choices": []object{{"delta": object{"content": delta}}}})
		}
		for i, call := range reply.Message.Calls {
			function := object{"name": call.Name, "arguments": string(call.Args)}
			send(object{"choices": []object{{"delta": object{"tool_calls": []object{{"index": i, "id": call.ID, "function": function}}}}}})
		}
		send(object{
			"choices": []object{{"delta": object{}, "finish_reason": "stop"}},
			"usage":   object{"prompt_tokens": reply.Usage.InputTokens, "completion_tokens": reply.Usage.OutputTokens},
		})
		_, _ = fmt.Fprint(w, "data: [DONE]\n\n")
	})
}

type object = map[string]any

type chatRequest struct {
	Messages []struct {
		Role       errand.Role
		Content    json.RawMessage
		ToolCallID string `json:"tool_call_id"`
		ToolCalls  []struct {
			ID       string
			Function struct{ Name, Arguments string }
		} `json:"tool_calls"`
	}
	Tools []struct{ Function errand.ToolSpec }
}

func (c *chatRequest) toRequest() *errand.Request {
	var request errand.Request
	for _, tool := range c.Tools {
		request.Tools = append(request.Tools, tool.Function)
	}
	for _, m := range c.Messages {
		message := errand.Message{Role: m.Role, CallID: m.ToolCallID}
		var parts []struct{ Type, Text string }
		if json.Unmarshal(m.Content, &message.Text) != nil && json.Unmarshal(m.Content, &parts) == nil {
			for _, part := range parts {
				if message.Text += part.Text; part.Type == "image_url" {
					message.Images = append(message.Images, errand.Image{})
				}
			}
		}
		for _, call := range m.ToolCalls {
			message.Calls = append(message.Calls, errand.Call{ID: call.ID, Name: call.Function.Name, Args: json.RawMessage(call.Function.Arguments)})
		}
		if m.Role == "system" || m.Role == "developer" {
			request.System = message.Text
		} else {
			request.Messages = append(request.Messages, message)
		}
	}
	return &request
}
