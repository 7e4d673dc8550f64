package local

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

var (
	// SmolLM2 was trained to call tools, but its published template has no place for them.
	//go:embed templates/smollm2.tmpl
	smolLM2Template string
	// SmolLM3's published template drops earlier tool calls from the history. This one keeps them, with reasoning off.
	//go:embed templates/smollm3.tmpl
	smolLM3Template string
	//go:embed templates/chatml.tmpl
	chatMLTemplate string
	//go:embed templates/llama3.tmpl
	llama3Template string
)

var errNoTemplate = errors.New("the model has no chat template that Ollama recognises: use an instruction-tuned model, " +
	"or one from Ollama's library as ollama/NAME; or put the model in a directory with a file named \"" + templateFile +
	"\" that holds its template in Ollama's syntax")

// chatFormat is how a conversation is laid out for a model.
type chatFormat struct {
	template string
	stop     []string
}

// selectChatFormats returns the format to use in place of Ollama's choice, and the one to use if Ollama
// has none. Either may be empty.
func selectChatFormats(header ggufHeader, found modelFiles) (own, fallback chatFormat, err error) {
	if own.template, err = found.readText(templateFile); err != nil || own.template != "" {
		// An editor's byte-order mark and line ends would reach the model.
		own.template = strings.ReplaceAll(strings.TrimPrefix(own.template, "\ufeff"), "\r\n", "\n")
		return own, chatFormat{}, err
	}
	jinja, err := found.readText("chat_template.jinja")
	jinja = cmp.Or(jinja, header.texts["tokenizer.chat_template"].value)
	has := func(mark string) bool { return strings.Contains(jinja, mark) }
	chatMLStop := []string{"<|im_start|>", "<|im_end|>"}
	switch {
	case has("named SmolLM") && has("Reasoning Mode"):
		own = chatFormat{smolLM3Template, chatMLStop}
	case has("named SmolLM") && has("<|im_start|>") && !has("tools"):
		own = chatFormat{smolLM2Template, chatMLStop}
	case has("<|im_start|>") && !has("<|im_sep|>"):
		fallback = chatFormat{chatMLTemplate, chatMLStop}
	case has("<|start_header_id|>"):
		fallback = chatFormat{llama3Template, []string{"<|start_header_id|>", "<|eot_id|>", "<|eom_id|>"}}
	}
	return own, fallback, err
}

// detectPreTokenizer returns GGUF's name for the way that tokenizer.json splits text, or "".
//
// Ollama tells splitters apart by their regular expressions alone. It marks those that have none "default",
// and then cuts text at places that the model never saw in training.
func detectPreTokenizer(found modelFiles) (string, error) {
	text, err := found.readText("tokenizer.json")
	if err != nil || text == "" {
		return "", err
	}
	type step struct {
		Type             string
		IndividualDigits bool  `json:"individual_digits"`
		UseRegex         *bool `json:"use_regex"` // true if absent
	}
	var tokenizer struct {
		Pre struct {
			step
			Steps []step `json:"pretokenizers"`
		} `json:"pre_tokenizer"`
	}
	if err := json.Unmarshal([]byte(text), &tokenizer); err != nil {
		return "", fmt.Errorf("tokenizer.json: %w", err)
	}
	steps := tokenizer.Pre.Steps
	if len(steps) == 0 {
		steps = []step{tokenizer.Pre.step}
	}
	last := steps[len(steps)-1]
	switch {
	case last.Type != "ByteLevel" || (last.UseRegex != nil && !*last.UseRegex):
		return "", nil
	case len(steps) == 1:
		return "gpt-2", nil
	case len(steps) == 2 && steps[0].Type == "Digits" && steps[0].IndividualDigits:
		// The same rule as "smollm", under the name that both of Ollama's engines know.
		return "refact", nil
	}
	return "", nil
}

const maxTextBytes = 128 << 20

// readText returns the content of the named file, or "" if the model has none.
func (f modelFiles) readText(name string) (string, error) {
	if f[name] == "" {
		return "", nil
	}
	file, err := os.Open(f[name])
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxTextBytes+1))
	if len(data) > maxTextBytes {
		return "", fmt.Errorf("%s is over %d MiB", name, maxTextBytes>>20)
	}
	return string(data), err
}
