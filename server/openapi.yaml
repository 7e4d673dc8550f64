openapi: 3.1.0
info:
  title: Errand
  version: "1"
  description: >-
    Agents, their sessions and their approvals. Every request carries `Authorization: Bearer TOKEN`. There are no cookies
    and no tokens in URLs, so a browser reads streams, images and downloads with `fetch`.
    An operator may do everything, a client works in its own sessions, an approver sees the inbox, and a monitor the metrics.
security: [{token: []}]
paths:
  /api/me:
    get:
      operationId: me
      summary: Who the token is, and which agents are served
      responses:
        "200": {description: The caller, content: {application/json: {schema: {$ref: "#/components/schemas/Me"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions:
    get:
      operationId: listSessions
      summary: List sessions, the most recently updated first
      parameters:
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/cursor"}
        - {name: q, in: query, schema: {type: string}, description: "Words that the title must contain, in any case. A page can then be empty and have a next."}
      responses:
        "200": {description: One page, content: {application/json: {schema: {$ref: "#/components/schemas/Sessions"}}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createSession
      summary: Start a run in a new session
      description: With no `text`, `images` or `vars`, the session is empty, so that files can be uploaded before its first message.
      parameters: [{$ref: "#/components/parameters/key"}]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                agent: {type: string, description: The name of one of the server's agents. The first is the default.}
                text: {type: string}
                images: {type: array, items: {$ref: "#/components/schemas/Image"}}
                vars: {type: object}
      responses:
        "201": {$ref: "#/components/responses/Receipt"}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getSession
      summary: A session, with its waiting calls and its last answer
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteSession
      summary: Delete a session and its files; 409 while it runs
      responses:
        "204": {description: Deleted}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions/{id}/messages:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: sendMessage
      summary: Send the next task; 409 while the session is queued, running or paused
      parameters: [{$ref: "#/components/parameters/key"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
      responses:
        "202": {$ref: "#/components/responses/Receipt"}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions/{id}/steer:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: steer
      summary: Add a message to the queued, running or paused task, for the model's next step; 409 if there is no such task
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [text], additionalProperties: false, properties: {text: {type: string}}}}}
      responses:
        "202": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions/{id}/cancel:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: cancel
      summary: Cancel the task, whether queued, running or paused; does nothing if it is over
      responses:
        "202": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions/{id}/events:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: streamEvents
      summary: The session's events, past and live, as server-sent events
      description: >-
        Each message's `data` is one Event, and it has no `event` field. A logged event has its `seq` as the `id`.
        Those of the types `text`, `reasoning`, `restart` and `notice` are not logged and have no `id`. Add the pieces up for each `place`,
        and drop them at a `restart`, `reply`, `plan` or `summary` of that place, and everywhere at a `resume` or `end`.
        The stream closes once the session is neither queued nor running, unless `follow` is set. It also closes when the
        server stops: connect again with the last `id`.
      parameters:
        - {name: Last-Event-ID, in: header, schema: {type: integer, minimum: 0}, description: Begin after this event.}
        - {name: after, in: query, schema: {type: integer, minimum: 0}, description: The same; the header wins.}
        - {name: follow, in: query, schema: {type: boolean}, description: Stay open between runs.}
      responses:
        "200": {description: The stream, content: {text/event-stream: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions/{id}/files:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: listFiles
      summary: The files in the session's directory, uploaded or made by the agent
      responses:
        "200": {description: Up to 5000 files, content: {application/json: {schema: {$ref: "#/components/schemas/Files"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions/{id}/files/{path}:
    parameters:
      - {$ref: "#/components/parameters/id"}
      - {name: path, in: path, required: true, schema: {type: string}, description: It may hold slashes.}
    get:
      operationId: download
      summary: A file; PNG, JPEG, GIF and WebP have their own type, and all else is an attachment of type application/octet-stream
      parameters:
        - {name: version, in: query, schema: {type: string, format: date-time}, description: "The `modified` of an upload or of a turn's file; 410 if it was not kept."}
      responses:
        "200": {description: The bytes, content: {"*/*": {}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: upload
      summary: Upload a file; 409 while the session is queued or running
      description: The body is the file itself. An `upload` event is logged, and the next task tells the model the file's name.
      requestBody: {required: true, content: {"*/*": {}}}
      responses:
        "201": {description: Stored, content: {application/json: {schema: {$ref: "#/components/schemas/File"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions/{id}/title:
    parameters: [{$ref: "#/components/parameters/id"}]
    put:
      operationId: rename
      summary: Rename a session; the title is put on one line and cut at 120 characters
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [title], additionalProperties: false, properties: {title: {type: string}}}}}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions/{id}/retry:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: retry
      summary: Continue a failed task from its log, without repeating a call; 409 if the last task has not failed
      responses:
        "202": {$ref: "#/components/responses/Session"}
        "409": {$ref: "#/components/responses/Error"}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions/{id}/turns:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: listTurns
      summary: The files that each ended task wrote; with a shared workspace, empty for a client
      responses:
        "200": {description: The turns, content: {application/json: {schema: {$ref: "#/components/schemas/Turns"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions/{id}/turns/{seq}/diff:
    parameters: [{$ref: "#/components/parameters/id"}, {$ref: "#/components/parameters/turn"}]
    get:
      operationId: getTurnDiff
      summary: A turn's file changes in git's format, up to 1 MiB
      responses:
        "200": {description: The diff, content: {application/json: {schema: {type: object, required: [diff], properties: {diff: {type: string}}}}}}
        "404": {$ref: "#/components/responses/Error"}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions/{id}/turns/{seq}/undo:
    parameters: [{$ref: "#/components/parameters/id"}, {$ref: "#/components/parameters/turn"}]
    post:
      operationId: undoTurn
      summary: Undo a turn's file changes; 409 unless it has can_undo
      responses:
        "200": {description: What was restored and what was left, content: {application/json: {schema: {$ref: "#/components/schemas/UndoReport"}}}}
        "404": {$ref: "#/components/responses/Error"}
        default: {$ref: "#/components/responses/Error"}
  /api/sessions/{id}/turns/{seq}/redo:
    parameters: [{$ref: "#/components/parameters/id"}, {$ref: "#/components/parameters/turn"}]
    post:
      operationId: redoTurn
      summary: Reverse the undo of a turn; 409 unless it has can_redo
      responses:
        "200": {description: What was restored and what was left, content: {application/json: {schema: {$ref: "#/components/schemas/UndoReport"}}}}
        "404": {$ref: "#/components/responses/Error"}
        default: {$ref: "#/components/responses/Error"}
  /api/markdown:
    post:
      operationId: renderMarkdown
      summary: Parse Markdown for the web page, into trees whose nodes are strings or inert elements with a tag and children
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, properties: {texts: {type: array, maxItems: 100, items: {type: string}}}}}}
      responses:
        "200": {description: One tree for each text, content: {application/json: {schema: {type: object, required: [trees], properties: {trees: {type: array}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/approvals:
    get:
      operationId: listApprovals
      summary: The calls that wait for a decision, oldest first; a client sees those of its own sessions, and an approver no questions
      parameters: [{$ref: "#/components/parameters/limit"}, {$ref: "#/components/parameters/cursor"}]
      responses:
        "200": {description: One page, content: {application/json: {schema: {$ref: "#/components/schemas/Approvals"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/approvals/{id}/{place}:
    description: The web page shows one at `/#approval=ID/PLACE`.
    parameters:
      - {$ref: "#/components/parameters/id"}
      - {name: place, in: path, required: true, schema: {type: string}, description: "Such as 3.1 or 3.1/2; it may hold slashes."}
    get:
      operationId: getApproval
      summary: One request for approval, and what became of it
      responses:
        "200": {$ref: "#/components/responses/Request"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: decide
      summary: Approve or deny a call, after which the run goes on; 409 if it is no longer waiting
      description: A client can only answer the questions of its own sessions, with `approved` true and the answer as `text`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [approved]
              additionalProperties: false
              properties:
                approved: {type: boolean}
                text: {type: string, description: "The reason for a denial, a note for the model, or the answer to a question; up to 64 KiB."}
                args: {type: object, description: "With an approval: the arguments that replace the call's."}
      responses:
        "200": {$ref: "#/components/responses/Request"}
        default: {$ref: "#/components/responses/Error"}
  /v1/models:
    get:
      operationId: listModels
      summary: The agents, as OpenAI lists models
      responses:
        "200": {description: The list, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/models/{model}:
    get:
      operationId: getModel
      summary: The agent, as OpenAI describes a model
      parameters: [{name: model, in: path, required: true, schema: {type: string}}]
      responses:
        "200": {description: The model, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/chat/completions:
    post:
      operationId: chat
      summary: OpenAI's Chat Completions, where the model is the agent's name
      description: The header Errand-Session of the response names the session.
      parameters: [{$ref: "#/components/parameters/key"}]
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [model, messages]}}}}
      responses:
        "200": {description: A completion or its chunks, content: {application/json: {schema: {type: object}}, text/event-stream: {}}}
        default: {$ref: "#/components/responses/Error"}
  /healthz:
    get:
      operationId: health
      summary: 200 if the database answers, the disk is writable and the server is not stopping, else 503
      security: []
      responses:
        "200": {description: Healthy, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: metrics
      summary: Metrics in Prometheus's text format
      responses:
        "200": {description: The metrics, content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Error"}
  /openapi.json:
    get:
      operationId: openapi
      summary: This document
      security: []
      responses:
        "200": {description: This document, content: {application/json: {schema: {type: object}}}}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}, description: The session.}
    turn: {name: seq, in: path, required: true, schema: {type: integer}, description: The seq of a task event.}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
    cursor: {name: after, in: query, schema: {type: string}, description: The `next` of the page before.}
    key:
      name: Idempotency-Key
      in: header
      schema: {type: string, maxLength: 255}
      description: A repeat of a task with the same key gets the first one's answer. With a different request it gets 422.
  responses:
    Error:
      description: >-
        400 bad request, 401 no valid token, 403 wrong role, Host or Origin, 404 not found or somebody else's, 409 wrong state,
        413 too large, 422 key reused, 429 too many tasks or streams (see Retry-After), 500, 503 and 507 the server's trouble.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Receipt: {description: The task is logged and will be run, content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}}
    Session: {description: The session, content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}}
    Request: {description: The request, content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}}
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [message, type, code]
          properties: {message: {type: string}, type: {type: string}, code: {type: string, examples: [busy, paused, decided]}}
    Me:
      type: object
      required: [name, role, agent, uploads, max_upload_bytes]
      properties:
        name: {type: string}
        role: {enum: [operator, client, approver, monitor]}
        agent: {type: object, properties: {name: {type: string}, description: {type: string}}}
        agents: {type: array, items: {type: object, properties: {name: {type: string}, description: {type: string}, uploads: {type: boolean}}}}
        uploads: {type: boolean, description: Whether sessions have a directory for files.}
        max_upload_bytes: {type: integer}
    Task:
      type: object
      additionalProperties: false
      properties:
        text: {type: string}
        images: {type: array, items: {$ref: "#/components/schemas/Image"}, description: For the model to look at.}
        vars: {type: object, description: Values that Python gets as variables.}
        attachments:
          type: array
          items: {type: string}
          description: Which of the files uploaded since the last task to keep; the others are deleted. With one, `text` may be empty.
    Image:
      type: object
      required: [data]
      properties:
        media_type: {type: string}
        data: {type: string, contentEncoding: base64}
    Receipt:
      type: object
      required: [session, seq]
      properties:
        session: {type: string}
        seq: {type: integer, description: That of the task's event; 0 for an empty session.}
    Usage:
      type: object
      required: [input_tokens, output_tokens]
      properties:
        input_tokens: {type: integer}
        output_tokens: {type: integer}
        cached_tokens: {type: integer}
        cache_write_tokens: {type: integer}
        cost_usd: {type: number, description: In events only. Absent where a price is unknown.}
        estimated: {type: boolean}
    Session:
      type: object
      required: [id, created, updated, status, title, usage, seq]
      properties:
        id: {type: string}
        created: {type: string, format: date-time}
        updated: {type: string, format: date-time, description: When a run last began or ended.}
        status: {enum: [new, queued, running, paused, done, unverified, limit, failed, cancelled]}
        title: {type: string, description: The start of the first task.}
        usage: {$ref: "#/components/schemas/Usage"}
        seq: {type: integer, description: That of the last event.}
        owner: {type: string}
        agent: {type: string}
        cancelling: {type: boolean}
        deferred: {type: boolean, description: "An approved call waits for its rate limit, until `updated`."}
        pending: {type: array, items: {$ref: "#/components/schemas/Approval"}, description: Not in listings.}
        answer: {description: "Of the last task, once it is over: a string, or a value if the agent has a schema. Not in listings."}
        error: {type: string, description: Why the last task ended without its answer. Not in listings.}
    Sessions:
      type: object
      required: [sessions]
      properties:
        sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}
        next: {type: string, description: Absent on the last page.}
    Approval:
      type: object
      required: [session, place, tool, args, reason, time, status]
      properties:
        session: {type: string}
        place: {type: string}
        agent: {type: string}
        tool: {type: string}
        args: {type: object}
        reason: {type: string}
        question: {type: boolean, description: The reason is the model's question to the user.}
        time: {type: string, format: date-time}
        status: {enum: [waiting, approved, denied, withdrawn]}
        decision: {$ref: "#/components/schemas/Decision"}
        decided: {type: string, format: date-time}
        user: {type: string, description: The name of the token that sent the task.}
        via: {type: array, items: {type: string}, description: "The calls within which this one was made, outermost first."}
        group: {type: string, description: The same for the requests of a session that come from one reply.}
        diff: {type: string, description: A unified diff of a file change.}
        fixed_args: {type: boolean, description: A decision cannot change the arguments.}
        outcome: {enum: [queued, running, executed, failed, unknown, withdrawn, denied], description: Absent while it waits or if an approver denied it.}
        detail: {type: string, description: Why the outcome is not executed.}
        until: {type: string, format: date-time, description: When the rate limit allows a queued call.}
        notify_error: {type: string, description: Why the notification was not sent.}
    Approvals:
      type: object
      required: [approvals]
      properties:
        approvals: {type: array, items: {$ref: "#/components/schemas/Approval"}}
        next: {type: string, description: Absent on the last page.}
    Decision:
      type: object
      required: [approved]
      properties: {approved: {type: boolean}, by: {type: string}, text: {type: string}, args: {type: object}}
    File:
      type: object
      required: [path, size, modified]
      properties: {path: {type: string}, size: {type: integer}, modified: {type: string, format: date-time}}
    Turns:
      type: object
      required: [turns]
      properties:
        turns:
          type: array
          items:
            type: object
            properties:
              seq: {type: integer}
              files: {type: array, items: {$ref: "#/components/schemas/File"}, description: The first 12 of file_count.}
              file_count: {type: integer}
              changed_count: {type: integer, description: The paths in its diff.}
              undone: {type: boolean}
              can_undo: {type: boolean}
              can_redo: {type: boolean}
    UndoReport:
      type: object
      required: [restored, kept]
      properties:
        restored: {type: array, items: {type: string}}
        kept: {type: array, items: {type: object, properties: {path: {type: string}, why: {type: string}}}}
    Files:
      type: object
      required: [files]
      properties:
        files: {type: array, items: {$ref: "#/components/schemas/File"}}
        truncated: {type: boolean}
    Event:
      type: object
      required: [type, session]
      description: Tools log types of their own, with `data`. Pass over those that you do not know.
      properties:
        type:
          type: string
          examples: [task, resume, brief, plan, reply, steer, feedback, summary, clarification, usage, approval, decision, deferred, notify_failed, started, finished, end, upload, upload_removed, turn_undo, text, reasoning, restart, notice]
        session: {type: string}
        seq: {type: integer}
        time: {type: string, format: date-time}
        agent: {type: string}
        place: {type: string, description: "The call, or the call that started the sub-agent; absent in the top conversation."}
        step: {type: integer}
        origin: {enum: [model, code], description: "In approval, started and finished events: what made the call."}
        kind: {type: string, examples: [code, agent, file, web], description: The kind of the call's tool; absent for an ordinary tool.}
        error_code:
          type: string
          description: Why a finished call has no normal result, or why a reply is unusable.
          examples: [failed, unknown_tool, invalid_arguments, denied, rate_limited, timeout, outcome_unknown, not_executed, stopped_early, unverified, truncated_reply, invalid_reply]
        user: {type: string, description: In task and approval events.}
        via: {type: array, items: {type: string}}
        diff: {type: string}
        fixed_args: {type: boolean}
        until: {type: string, format: date-time, description: "In a deferred event, and the end event after it."}
        run_usage: {$ref: "#/components/schemas/Usage", description: "In an end event: the usage since the previous end event."}
        private: {type: boolean, description: The session holds private data from this event on.}
        text: {type: string}
        message: {type: object, description: "role, text, images, calls, reasoning"}
        call: {type: object, description: "id, name, args"}
        output: {type: object, description: "text, value, images, failed, final"}
        decision: {$ref: "#/components/schemas/Decision"}
        duration_ns: {type: integer}
        status: {enum: [done, unverified, paused, limit, failed, cancelled]}
        answer: {}
        schema: {description: In a task event. The JSON Schema of its answer.}
        error: {type: string}
        usage: {$ref: "#/components/schemas/Usage"}
        data: {description: "For an upload, a File."}
