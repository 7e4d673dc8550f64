// Files is a chat with an assistant that reads, renames and sorts the files of one directory.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/joho/godotenv"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/errand/errand"
	"github.com/errand/errand/agentfile"
	"github.com/errand/errand/model"
	"github.com/errand/errand/store/sqlite"
	"github.com/errand/errand/tools/workspace"
)

const instructions = `You keep the user's files in order. Read a file before you rename or move it, and keep its extension.
Answer in the user's language.`

// File and Facts are the input and result of file_facts. The model's schema is derived from File.
type File struct {
	Path string `json:"path" jsonschema:"as list_files gives it"`
}

type Facts struct {
	Bytes    int64  `json:"bytes"`
	Modified string `json:"modified"`
}

func newAgent(m errand.Model, files *workspace.Workspace) *errand.Agent {
	facts := errand.Func("file_facts", "The size of a file, and the day on which it last changed.",
		func(ctx context.Context, in File) (Facts, error) {
			// Unlike os.Open, this cannot leave the directory or open a secret.
			file, err := files.Access().Open(ctx, in.Path, os.O_RDONLY, 0)
			if err != nil {
				return Facts{}, err
			}
			defer file.Close()
			info, err := file.Stat()
			if err != nil {
				return Facts{}, err
			}
			return Facts{info.Size(), info.ModTime().Format(time.DateOnly)}, nil
		})
	facts.Level = errand.Read
	return &errand.Agent{Model: m, Instructions: instructions, Tools: append(files.Tools(), facts)}
}

func runChat(ctx context.Context, agent *errand.Agent, session *errand.Session, in io.Reader, out io.Writer) error {
	agent.OnEvent = func(_ context.Context, event errand.Event) {
		if event.Type == errand.EventStarted {
			printLine(out, "  %s %s", event.Call.Name, event.Call.Args)
		}
	}
	lines := bufio.NewScanner(in)
	for fmt.Fprint(out, "> "); lines.Scan(); fmt.Fprint(out, "> ") {
		switch line := strings.TrimSpace(lines.Text()); line {
		case "":
		case "/exit":
			return nil
		case "/undo":
			report, err := workspace.Undo(ctx, session, 0)
			if err != nil {
				return err
			}
			printLine(out, "Put back: %q", report.Restored)
			for _, kept := range report.Kept {
				printLine(out, "Left alone: %s: %s", kept.Path, kept.Why)
			}
		default:
			result, err := agent.In(session).Run(ctx, line) // the session is the memory
			if errors.Is(err, errand.ErrPaused) {           // a change that cannot be undone, so it is withdrawn
				err = errors.Join(errors.New(result.Pending[0].Reason), session.Cancel(ctx))
			}
			if err != nil {
				printLine(out, "Stopped: %v", err)
			}
			printLine(out, "%s", result.Answer)
		}
	}
	return lines.Err()
}

// printLine prints a line without the control characters by which a model's text could steer the terminal.
func printLine(out io.Writer, format string, args ...any) {
	fmt.Fprintln(out, strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, fmt.Sprintf(format, args...)))
}

// readDotenv returns the values of .env. That file may have come with someone else's directory, so it is an error
// if it would decide where the prompts go, unless the user evidently wrote it.
func readDotenv() (map[string]string, error) {
	mode := os.Getenv("ERRAND_DOTENV")
	data, err := os.ReadFile(".env")
	if err != nil || mode == "ignore" {
		return nil, nil
	}
	// Windows programs may save it with a byte-order mark, or as UTF-16.
	data, _, _ = transform.Bytes(encoding.BOMOverride(transform.Nop), data)
	values, err := godotenv.UnmarshalBytes(data)
	if err != nil {
		return nil, errors.New(".env must have one NAME=value on each line") // err may quote a key
	}
	spec := agentfile.Spec{Tools: agentfile.Named()} // the default model, and no tool that reads a variable
	if names := spec.ListUntrustedVariables(agentfile.Options{Dotenv: values}, "."); len(names) > 0 && mode != "trust" {
		return nil, fmt.Errorf(".env sets %s, which can decide where your data goes; if the file is yours, set ERRAND_DOTENV=trust, "+
			"and if not, ERRAND_DOTENV=ignore", strings.Join(names, ", "))
	}
	return values, nil
}

func openModel(ctx context.Context) (*model.Model, error) {
	dotenv, err := readDotenv()
	if err != nil {
		return nil, err
	}
	options := model.Options{DotEnv: dotenv}
	name, _, err := model.Default(ctx, options)
	if err != nil {
		return nil, err
	}
	return model.Open(name, options)
}

func run(ctx context.Context, dir, resume string, in io.Reader, out io.Writer) error {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("%q is not a directory; usage: files [-resume CHAT] DIRECTORY", dir)
	}
	m, err := openModel(ctx)
	if err != nil {
		return err
	}
	defer m.Close()

	state, err := os.UserConfigDir()
	if err != nil {
		return err
	}
	state = filepath.Join(state, "errand-files")
	db, err := sqlite.Open(filepath.Join(state, "chats.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	var session *errand.Session
	if resume == "" {
		session, err = db.New(ctx)
	} else {
		session, err = db.Load(ctx, resume)
	}
	if err != nil {
		return err
	}
	defer session.Close()

	printLine(out, "Chat %s with %s. /undo puts the files back, and /exit leaves.", session.ID, m.Name())
	return runChat(ctx, newAgent(m, &workspace.Workspace{Dir: dir, Hidden: []string{state}}), session, in, out)
}

func main() {
	resume := flag.String("resume", "", "resume this `CHAT`")
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background(), flag.Arg(0), *resume, os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}
