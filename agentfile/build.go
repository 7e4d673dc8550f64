package agentfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/textencoding"
	"github.com/errand/errand/internal/textutil"
	"github.com/errand/errand/notify"
	"github.com/errand/errand/python"
	"github.com/errand/errand/tools/skill"
	"github.com/errand/errand/tools/web"
	"github.com/errand/errand/tools/workspace"
)

// Options are the inputs of Build besides the Spec.
type Options struct {
	// Getenv reads the real environment. Nil means [os.Getenv].
	Getenv func(name string) string
	// Dotenv holds the values of a .env file. They supply keys, URLs and the model where the process environment has none, and
	// never a program, a path or a policy. See [Spec.ListUntrustedVariables] for a file that may be someone else's.
	Dotenv map[string]string
	// Home is Errand's own directory, which no tool may see. Empty means ERRAND_HOME.
	Home string
	// UserHome is the home directory whose .agents has the skills and the AGENTS.md of the user. Empty means none.
	UserHome string
	// Python names the interpreter. Empty means ERRAND_PYTHON, or else the one on PATH.
	Python string
	// Packages may be imported without being named in a Spec's imports.
	Packages []string
	// BaseURL is where people reach the server, for links in notifications. Empty means the Spec's own.
	BaseURL string

	// Model, if set, replaces every model that the Spec names.
	Model errand.Model
	// WrapModel, if set, wraps each model, including those of sub-agents. Build forwards [errand.Describer] if the wrapper does not
	// implement it.
	WrapModel func(errand.Model) errand.Model
	// Pull decides whether to download a model that Ollama lacks. Nil means no.
	Pull func(ctx context.Context, model string) bool
	// InstallConverter decides whether to install llama.cpp's converter for a local model. Nil means no.
	InstallConverter func(ctx context.Context) bool
	// Progress is called during a model's download and import, and while a Space starts.
	Progress func(stage string, done, total int64)
	// Stderr gets what MCP servers and Python tool files print. It is raw text from other programs, on several goroutines.
	Stderr io.Writer
}

func (o Options) withDefaults() Options {
	if o.Getenv == nil {
		o.Getenv = os.Getenv
	}
	return o
}

// A Built is an agent with the processes that serve it.
type Built struct {
	Agent *errand.Agent
	// Spec is for the session's log. It has the model and action type that Build chose, so a resumed run gets the same.
	Spec *Spec
	// Workspace is shared by all the agent's tools and sub-agents. Its Dir is empty if each session has a private directory.
	Workspace *workspace.Workspace
	// Skills are the skills that were found.
	Skills *skill.Set
	// ModelName is the provider/name of the agent's model.
	ModelName string
	// Attach lists the files to attach to the task.
	Attach []string
	// Notices describe the defaults that Build chose.
	Notices []string

	closers []io.Closer
}

// Close ends the MCP servers, Python tool files and local models. Close the agent's sessions first.
func (b *Built) Close() error {
	closers := b.closers
	b.closers = nil
	results := make(chan error)
	for _, closer := range closers {
		go func() { results <- closer.Close() }()
	}
	var err error
	for range closers {
		err = errors.Join(err, <-results)
	}
	return err
}

type builder struct {
	*Built
	options  Options
	webTools map[string]*web.Tools // keyed by allowed hosts; shared between agents, since it rate-limits their searches
	// The parts of the system prompt that come from AGENTS.md files.
	userInstructions, workspaceInstructions string
}

// A buildScope holds the state of the agent being built, including what its sub-agents inherit.
type buildScope struct {
	spec         *Spec
	parent       *buildScope
	model        modelSettings
	actionType   string
	code         python.Code
	allowedHosts []string
	fileTools    []errand.Tool // the workspace's tools, with this agent's settings
	// originalNames maps each tool of this agent and its sub-agents to its name before any collision was resolved.
	originalNames map[string]string
	// hasCodeTool reports whether this agent has a tool of [errand.KindCode].
	hasCodeTool bool
}

// inheritsTools reports whether the agent is the top one, or a sub-agent that names no tools.
func (scope *buildScope) inheritsTools() bool {
	return scope.parent == nil || scope.spec.Tools == nil && scope.spec.MCP == nil
}

// Build makes the agent that a Spec describes, and leaves the Spec as it is. The context bounds only the building.
func Build(ctx context.Context, spec *Spec, options Options) (*Built, error) {
	options = options.withDefaults()
	options.Home = cmp.Or(options.Home, options.Getenv("ERRAND_HOME"))
	options.Python = cmp.Or(options.Python, options.Getenv("ERRAND_PYTHON"))
	b := &builder{Built: &Built{Spec: spec.clone()}, options: options, webTools: map[string]*web.Tools{}}
	if err := b.build(ctx); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b.Built, nil
}

func (b *builder) build(ctx context.Context) (err error) {
	spec, e := b.Spec, b.newExpander()
	if err := spec.restoreSecrets(); err != nil {
		return err
	}
	if b.Attach = e.expandEach("attach", spec.Attach, e.expandPath); e.err != nil {
		return e.err
	}
	if err := b.openWorkspace(ctx); err != nil {
		return err
	}
	if err := errors.Join(b.loadInstructions(), b.loadSkills()); err != nil {
		return err
	}
	notifier, err := b.buildNotifier(spec.Notify)
	if err != nil {
		return fmt.Errorf("notify: %w", err)
	}
	top := &buildScope{spec: spec, fileTools: b.Workspace.Tools()}
	top.code = python.Code{Interpreter: b.options.Python, Optional: b.options.Packages, Workspace: b.Workspace}
	if b.Agent, err = b.buildAgent(ctx, top); err != nil {
		return err
	}
	b.Agent.Notify, b.Agent.NotifyOutcomes = notifier, notifier != nil && *cmp.Or(spec.Notify.Outcomes, new(true))
	b.Agent.Private, b.Agent.Secrets = spec.hasPrivateData(), b.listCredentials()
	b.Agent.NoWebWhenPrivate = spec.Tools == nil // web tools that were named stay
	return nil
}

// hasPrivateData reports whether every session of the agent is private. An MCP server may hold private data, as a workspace does.
func (s *Spec) hasPrivateData() bool { return s.Workspace != "" || len(s.Attach)+len(s.MCP) > 0 }

func (b *builder) newExpander() *expander { return &expander{options: &b.options} }

func (b *builder) addNotice(format string, args ...any) {
	b.Notices = append(b.Notices, fmt.Sprintf(format, args...))
}

func (b *builder) buildAgent(ctx context.Context, scope *buildScope) (_ *errand.Agent, err error) {
	spec, e := scope.spec, b.newExpander()
	agent := &errand.Agent{
		Name:         e.expandTrusted("name", spec.Name),
		Description:  e.expandText("description", spec.Description),
		Instructions: e.expandText("instructions", spec.Instructions),
		MaxSteps:     spec.MaxSteps,
		MaxTokens:    spec.MaxTokens,
		MaxCost:      spec.MaxCost,
		Timeout:      time.Duration(spec.Timeout),
		PlanEvery:    spec.PlanEvery,
	}
	if b.userInstructions != "" && scope.inheritsTools() {
		agent.Instructions = textutil.JoinParagraphs(agent.Instructions, b.userInstructions)
	}
	if b.workspaceInstructions != "" && b.hasWorkspaceTools(scope) {
		agent.Instructions = textutil.JoinParagraphs(agent.Instructions, b.workspaceInstructions)
	}
	expanded := *spec
	expanded.ActionType, expanded.Sandbox = e.expandTrusted("action_type", spec.ActionType), e.expandTrusted("sandbox", spec.Sandbox)
	expanded.SmallModel = normalizeSwitch(e.expandTrusted("small_model", spec.SmallModel))
	agent.SmallModel = errand.SmallModelMode(expanded.SmallModel)
	scope.actionType = cmp.Or(expanded.ActionType, scope.actionType)
	scope.code.Timeout = cmp.Or(time.Duration(spec.CodeTimeout), scope.code.Timeout)
	if expanded.Sandbox != "" {
		scope.code.Unconfined = expanded.Sandbox == "none"
	}
	if spec.Imports != nil {
		scope.code.Imports = e.expandNames("imports", spec.Imports)
	}
	if spec.AllowHost != nil {
		scope.allowedHosts = e.expandNames("allow_host", spec.AllowHost)
	}
	if _, err := expanded.validate(); err != nil || e.err != nil {
		return nil, cmp.Or(e.err, err)
	}
	if agent.Schema, err = b.loadSchema(spec.Schema); err != nil {
		return nil, fmt.Errorf("schema: %w", err)
	}
	if agent.Style, err = b.buildStyle(ctx, scope); err != nil {
		return nil, err
	}
	if agent.Tools, err = b.buildTools(ctx, scope, agent); err != nil {
		return nil, err
	}
	if agent.Policy, err = b.buildPolicy(scope); err != nil {
		return nil, err
	}
	return agent, nil
}

func (b *builder) buildSubAgent(ctx context.Context, parent *buildScope, spec *Spec) (errand.Tool, error) {
	scope := *parent
	scope.spec, scope.parent, scope.fileTools = spec, parent, slices.Clone(parent.fileTools)
	agent, err := b.buildAgent(ctx, &scope)
	if err != nil {
		return errand.Tool{}, fmt.Errorf("sub-agent %s: %w", spec.Name, err)
	}
	for name, original := range scope.originalNames {
		parent.originalNames[name] = original
	}
	return agent.AsTool(), nil
}

func (b *builder) buildStyle(ctx context.Context, scope *buildScope) (errand.Style, error) {
	switch scope.actionType {
	case actionToolCalling:
		return errand.ToolCalling{}, nil
	case actionReAct:
		return errand.ReAct{}, nil
	}
	switch err := scope.code.Check(ctx); {
	case scope.actionType == "" && errors.Is(err, python.ErrUnavailable) && ctx.Err() == nil:
		b.addNotice("The agent calls tools instead of writing code, because it %v.", err)
		scope.actionType, scope.spec.ActionType = actionToolCalling, actionToolCalling
		return errand.ToolCalling{}, nil
	case err != nil:
		return nil, fmt.Errorf("%w; or use the action type tool_calling", err)
	case scope.actionType == "":
		scope.actionType, scope.spec.ActionType = actionCode, actionCode
	}
	return &scope.code, nil
}

func (b *builder) loadSchema(source string) (*errand.Schema, error) {
	if source == "" {
		return nil, nil
	}
	if isJSON(source) {
		return parseSchema([]byte(source))
	}
	e := b.newExpander()
	data, err := readLimitedFile(e.expandPath("the path", source))
	if err = cmp.Or(e.err, err); err != nil {
		return nil, err
	}
	text, isValid := textencoding.Decoder{}.Decode(data)
	if !isValid {
		return nil, fmt.Errorf("%s is not UTF-8; save it in that encoding", source)
	}
	return parseSchema([]byte(text))
}

// BaseURL is the base_url of notify, with its variables expanded.
func (s *Spec) BaseURL(options Options) (string, error) {
	if s.Notify == nil {
		return "", nil
	}
	e := newExpander(options)
	baseURL := e.expandText("base_url", s.Notify.BaseURL)
	return baseURL, e.err
}

func (b *builder) buildNotifier(n *Notify) (notify.Func, error) {
	if n == nil {
		return nil, nil
	}
	e, payloadExpander := b.newExpander(), b.newExpander()
	baseURL, timeout := cmp.Or(b.options.BaseURL, e.expandText("base_url", n.BaseURL)), time.Duration(n.Timeout)
	command := notify.CommandConfig{Command: e.expandCommand("command", n.Command), Dir: e.expandPath("dir", n.Dir), Env: e.expandEnv(n.Env), BaseURL: baseURL, Timeout: timeout}
	urlExpander := b.newExpander()
	webhook := notify.WebhookConfig{URL: urlExpander.expandText("url", n.URL), BaseURL: baseURL, Timeout: timeout}
	webhook.Body, webhook.Headers, webhook.Secret = payloadExpander.expandJSON("body", n.Body), payloadExpander.expandHeaders(n.Headers), payloadExpander.expandText("secret", n.Secret)
	if n.Outcomes != nil {
		webhook.Outcomes, command.Outcomes = *n.Outcomes, *n.Outcomes
	}
	_, err := n.validate()
	if err = cmp.Or(err, e.err, checkDotenvDestination(urlExpander.lastDotenvVariable, urlExpander), checkDotenvDestination(urlExpander.lastDotenvVariable, payloadExpander)); err != nil {
		return nil, err
	}
	var senders []notify.Func
	if webhook.URL != "" { // ${NAME:-} may leave it empty
		send, err := notify.Webhook(webhook)
		if err != nil {
			return nil, err
		}
		senders = append(senders, send)
	}
	if len(n.Command) > 0 {
		send, err := notify.Command(command)
		if err != nil {
			return nil, err
		}
		b.guardProgram(command.Command, command.Dir)
		senders = append(senders, send)
	}
	return func(ctx context.Context, request errand.Approval) (err error) {
		for _, send := range senders {
			err = errors.Join(err, send(ctx, request))
		}
		return err
	}, nil
}
