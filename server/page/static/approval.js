// One request for approval, or one question, with the means to decide it and what came of it.

import { get, parse, path, post } from "./api.js";
import { fill, h, onEnter } from "./dom.js";
import { exact, exactArguments } from "./exact.js";
import { when } from "./format.js";

/**
 * @typedef {{approved: boolean, by?: string, text?: string, args?: object}} Decision
 * @typedef {{status?: string, decision?: Decision, outcome?: string, detail?: string, until?: string, notify_error?: string}} State
 */

// After a decision the next card may move under the pointer, so Approve ignores the pointer for this long.
const REPEAT_CLICK_MS = 500;
let lastDecisionTime = -Infinity;

const OUTCOME_LABELS = {
  queued: "Queued",
  running: "Running",
  executed: "Executed",
  failed: "Failed",
  unknown: "Outcome unknown",
  withdrawn: "Withdrawn, not executed",
  denied: "Denied by the policy",
};

const OUTCOMES_BY_CODE = { denied: "denied", outcome_unknown: "unknown", timeout: "unknown", not_executed: "withdrawn", rate_limited: "withdrawn" };

/**
 * Classifies a finished event, as Event.Outcome does in Go.
 * @param {{error_code?: string, output: {failed?: boolean}}} event
 * @returns {string}
 */
export const getOutcome = (event) => OUTCOMES_BY_CODE[event.error_code] ?? (event.output.failed ? "failed" : "executed");

/**
 * @param {string} diff A unified diff.
 * @returns {HTMLElement}
 */
function renderDiff(diff) {
  const kinds = { "+": "span.added", "-": "span.removed", "@": "span.quiet" };
  const lines = diff.replace(/\n$/, "").split("\n");
  const renderLine = (line) => h(kinds[line[0]] ?? "span", line.split("\t").flatMap((part, i) => [i > 0 && "\t", exact(part)]));
  return h("pre.preview", { tabIndex: 0, ariaLabel: "Changes" }, lines.map(renderLine));
}

export class Approval {
  #controls = h("div.controls", { tabIndex: -1 });
  #changed = h("div.changed");
  #warning = h("p.error.unsent");
  #error = h("p.error", { role: "alert" });
  #url;
  /** @type {State} */
  #state = {};

  /**
   * Creates the card of an approval event. Pass the later events of its call to {@link Approval#applyEvent}.
   * @param {object} event
   * @param {{role: string}} me
   */
  static fromEvent(event, me) {
    return new Approval({ ...event, tool: event.call.name, args: event.call.args, reason: event.text, status: "waiting" }, me);
  }

  constructor(request, me, { linked = false } = {}) {
    const { session, place, agent, tool, args, reason, question, time, user, via, diff } = request;
    const link = linked && me.role !== "approver" && h("a", { href: "#session=" + session }, "Open the session");
    this.#url = path("approvals", session, place);
    this.request = request;
    this.element = h(
      "article.approval",
      h("header", h("h2", question ? "A question" : h("code", tool)), h("span.meta", agent && `${agent} · `, when(time)), link),
      !question && (user || via) && h("p.requester", user && ["Requested by ", h("strong", exact(user))], via && ` through ${via.join(" › ")}`),
      h("p.reason", exact(reason ?? "")),
      !question && exactArguments(args),
      diff && renderDiff(diff),
      this.#changed,
      this.#warning,
      this.#controls,
      this.#error,
    );
    if (question) this.#offerAnswer();
    else if (me.role === "client") fill(this.#controls, h("p.quiet", "Waiting for an approver."));
    else this.#offerDecision();
    this.show(request);
  }

  get waiting() {
    return this.#state.status === "waiting";
  }

  /** Whether the request has reached a state that never changes. */
  get finished() {
    return !this.waiting && !["queued", "running"].includes(this.#state.outcome);
  }

  #offerDecision() {
    const note = h("input", { placeholder: "Note or reason (optional)", ariaLabel: "Note for the model, or reason for denying" });
    const original = JSON.stringify(this.request.args, null, 2);
    const editor = h("textarea", { value: original, rows: Math.min(12, original.split("\n").length), spellcheck: false, ariaLabel: "Arguments as JSON" });
    const details = h("details", h("summary", "Change the arguments"), editor);
    if (!this.request.fixed_args) fill(this.#changed, details);
    const button = h("button.approve.primary", "Approve");
    editor.oninput = () => (button.textContent = editor.value === original ? "Approve" : "Approve with changes");
    button.onclick = (event) => {
      if (event.detail > 1 || (event.detail === 1 && performance.now() - lastDecisionTime < REPEAT_CLICK_MS)) return;
      try {
        const args = editor.value === original ? undefined : (parse(editor.value) ?? []); // null would mean unchanged
        this.#decide({ approved: true, text: note.value, args });
      } catch (error) {
        this.#error.textContent = `The arguments are not valid JSON: ${error.message}`;
      }
    };
    const deny = (event) => event.detail > 1 || this.#decide({ approved: false, text: note.value });
    fill(this.#controls, note, h("button.deny", { onclick: deny }, "Deny"), button);
  }

  #offerAnswer() {
    const words = h("textarea", { rows: 1, placeholder: "Your answer", ariaLabel: "Your answer" });
    const answer = () => (words.value.trim() ? this.#decide({ approved: true, text: words.value }) : words.focus());
    onEnter(words, answer);
    fill(
      this.#controls,
      words,
      h("button.deny", { onclick: () => this.#decide({ approved: false, text: words.value }) }, "Decline"),
      h("button.approve.primary", { onclick: answer }, "Answer"),
    );
  }

  /** @param {Decision} decision */
  async #decide(decision) {
    if (this.#controls.ariaBusy) return;
    this.#controls.ariaBusy = "true";
    lastDecisionTime = performance.now();
    try {
      this.show(await post(this.#url, decision));
      this.#error.textContent = "";
    } catch (error) {
      await this.refresh();
      const first = error.status === 409 && this.#state.decision?.by;
      this.#error.textContent = first ? `Your decision was not recorded: ${first} decided first.` : error.message;
    }
    this.#controls.ariaBusy = null;
  }

  // A failure leaves the card as it is, for the next look.
  refresh() {
    return get(this.#url).then(
      (request) => this.show(request),
      (error) => error.status === 404 && this.show(this.waiting ? { status: "withdrawn", outcome: "withdrawn" } : { outcome: "unknown" }),
    );
  }

  /** @param {object} event A logged event about the card's call. */
  applyEvent(event) {
    const status = this.waiting ? "withdrawn" : this.#state.status;
    switch (event.type) {
      case "notify_failed":
        return this.show({ notify_error: event.error });
      case "decision":
        return this.show({ decision: event.decision, ...(event.decision.approved ? { status: "approved", outcome: "queued" } : { status: "denied" }) });
      case "deferred":
        return this.show({ until: event.until });
      case "started":
        return this.show({ status, outcome: "running" });
      case "finished":
        return this.show({ status, outcome: getOutcome(event), detail: event.output.failed ? event.output.text?.slice(0, 500) : "" });
    }
  }

  /**
   * Merges an update into the card. A response that is older than the events already applied is ignored.
   * @param {State} update
   */
  show(update) {
    if (this.#state.status && (this.finished || (update.status === "waiting" && !this.waiting))) return;
    const { status, decision, outcome, detail, until, notify_error } = Object.assign(this.#state, update);
    this.element.dataset.status = status;
    this.#warning.textContent = notify_error ? `The notification was not sent: ${notify_error}` : "";
    if (this.waiting) return;
    if (this.element.contains(document.activeElement)) this.#controls.focus();
    fill(this.#changed, decision?.args && [h("p.quiet", "Changed by the approver to:"), exactArguments(decision.args)]);
    const verb = { approved: this.request.question ? "Answered" : "Approved", denied: "Denied", withdrawn: "No longer waiting" }[status];
    const showsOutcome = outcome && status !== "denied" && !this.request.question;
    if (showsOutcome) this.element.dataset.outcome = outcome;
    fill(
      this.#controls,
      h("p.outcome", h("strong", verb), decision?.by && ` by ${decision.by}`, decision?.text && `: ${decision.text}`),
      showsOutcome &&
        h("p.execution", h("strong", OUTCOME_LABELS[outcome]), outcome === "queued" && until && [" by the rate limit until ", when(until)], detail && `: ${detail}`),
    );
  }
}
