package term

import (
	"context"
	"fmt"
	"hash/maphash"
	"strings"

	"github.com/errand/errand"
)

// LogRequests wraps model to print each request, except the prefix that an earlier request already had.
func (p *Progress) LogRequests(model errand.Model) errand.Model {
	seed, shown := maphash.MakeSeed(), map[uint64]bool{}
	return errand.ModelFunc(func(ctx context.Context, request *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
		// The hash runs over the whole request so far, so a part is old only if all before it is too.
		var hash maphash.Hash
		hash.SetSeed(seed)
		part := func(label, text string) {
			hash.WriteString(label + "\x00" + text + "\x00")
			if text != "" && !shown[hash.Sum64()] {
				shown[hash.Sum64()] = true
				p.printStyled("", Dim, "Sent · "+label)
				p.printStyled("  ", Dim, text)
			}
		}
		p.mu.Lock()
		part("system", request.System)
		for _, tool := range request.Tools {
			part("tool "+tool.Name, tool.Description+"\n"+string(tool.Parameters))
		}
		for _, message := range request.Messages {
			text := message.Text + strings.Repeat("\n[image]", len(message.Images))
			for _, call := range message.Calls {
				text += fmt.Sprintf("\n%s %s", call.Name, call.Args)
			}
			part(string(message.Role), strings.TrimLeft(text, "\n"))
		}
		p.mu.Unlock()
		return model.Generate(ctx, request, emit)
	})
}

// Write shows what another program printed.
func (p *Progress) Write(data []byte) (int, error) {
	p.PrintNote(Dim, "%s", strings.TrimRight(string(data), "\r\n"))
	return len(data), nil
}
