package contract

import (
	"github.com/errand/errand"
	"github.com/errand/errand/agentfile"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/model"
	"github.com/errand/errand/python"
	"github.com/errand/errand/server"
	"github.com/errand/errand/server/cluster"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/postgres"
	"github.com/errand/errand/store/sqlite"
	"github.com/errand/errand/tools/calculate"
	"github.com/errand/errand/tools/mcp"
	"github.com/errand/errand/tools/space"
	"github.com/errand/errand/tools/weather"
	"github.com/errand/errand/tools/web"
	"github.com/errand/errand/tools/workspace"
	"github.com/errand/errand/tracing"
	"github.com/errand/errand/tracing/otlp"
)

// The names that a released manual shows. This file stops compiling if one is renamed or removed.
var _ = func(
	a errand.Agent, t errand.Tool, r errand.Result, e errand.Event, s *errand.Session, p errand.Approval, _ errand.Model, _ errand.Style,
	c python.Code, w *workspace.Workspace, db *store.DB, sc server.Config, o model.Options, _ model.Model,
) []any {
	return []any{
		a.Name, a.Description, a.Model, a.Instructions, a.Tools, a.Style, a.MaxSteps, a.MaxTokens, a.Timeout, a.ContextWindow, a.Check,
		a.PlanEvery, a.Policy, a.Middleware, a.OnEvent, a.Run, a.Stream, a.AsTool, a.In(s).Run, a.In(s).Resume, a.In(s).Stream,
		t.Name, t.Level, t.Confirm, t.RateLimit, t.Timeout, t.Idempotent, t.Parameters, t.Run,
		r.Answer, r.Pending, r.Session, r.Usage, e.Type, e.Call.Name, e.Call.Args, e.Text, e.Place, p.Tool, p.Args, p.Reason, p.Place,
		s.ID, s.Approve, s.Deny, s.Cancel, s.Close, s.Events,
		errand.Func[struct{}, string], errand.RunAs[string, *errand.Agent], errand.ParseSchema, errand.NewSession, errand.ModelFunc(nil),
		errand.Rules{}.Policy, errand.ToolCalling{}, errand.ReAct{}, errand.Image{}, errand.Vars{},
		errand.Read, errand.Compute, errand.Write, errand.Dangerous, errand.EventStarted, errand.EventText,
		errand.ErrPaused, errand.ErrLimit, errand.ErrBusy, errand.ErrDecided, errand.ErrContextFull, errand.ErrNoNativeTools, errand.ErrMalformedCall,
		errandtest.Script, errandtest.Always, errandtest.Say, errandtest.Call, errandtest.Code, errandtest.Echo, errandtest.Fail,
		errandtest.Together, errandtest.Handler, errandtest.Turn(nil), (*errandtest.Model)(nil),
		model.Open, model.Default, model.Fallback, model.Throttle, model.Providers, (*model.Error)(nil),
		o.Temperature, o.MaxOutputTokens, o.ReasoningEffort, o.ExtraBody, o.Headers, o.Tries,
		c.Imports, w.Dir, w.Hidden, w.Guarded, w.MaxSaved, w.Tools, workspace.Undo, workspace.Changed,
		sqlite.Open, postgres.Open, db.New, db.Load, db.Sessions, db.Info, db.Approvals, db.Events, db.Cancel, db.Close, store.Page{}, store.ErrNotFound,
		server.New, server.Token{}, server.Client, cluster.Open, sc.Agent, sc.Private, sc.Cluster, sc.Drain, sc.Idle,
		sc.MaxBodyBytes, sc.MaxQueued, sc.MaxRuns, sc.MaxStreams, sc.MaxUploadBytes,
		agentfile.Load, agentfile.Build, calculate.Tool, mcp.Connect, mcp.Serve, space.Open, space.Options{},
		weather.Tool, weather.Config{}, web.New, web.Config{}, tracing.Instrument, tracing.Content, otlp.FromEnv,
	}
}
