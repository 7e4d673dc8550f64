// The tree of one task's work: steps, their calls, and the calls and sub-agents within those.

import { getOutcome } from "./approval.js";
import { code, output } from "./code.js";
import { fill, h } from "./dom.js";
import { exact, exactArguments } from "./exact.js";
import { joined, tokens, took } from "./format.js";
import { markdown } from "./markdown.js";

const parentOf = (place) => place.slice(0, Math.max(0, place.lastIndexOf("/")));

const folded = (label, text) => h("details.aside", h("summary", label), markdown(text));

class Call {
  #brief = h("span.brief");
  #meta = h("span.meta");
  #args = h("div");
  #result = h("div.result");
  #usage = { input_tokens: 0, output_tokens: 0, cost_usd: 0 };
  inner = h("div.inner");

  // The arguments of a call that is written in its reply's text are not shown twice.
  constructor(name, kind, written) {
    this.kind = kind;
    this.written = written;
    const summary = h("summary", h("code.name", name), this.#brief, this.#meta);
    this.element = h("details.call", { open: kind === "code" }, summary, this.#args, this.inner, this.#result);
  }

  setArguments(args) {
    if (args === undefined || this.written) return;
    if (this.kind === "code" && typeof args.code === "string") return void fill(this.#args, code(args.code, "python"));
    if (typeof args === "string") return void fill(this.#args, output(args));
    fill(this.#brief, exact(Object.values(args).map((value) => JSON.stringify(value).slice(0, 120)).join(", ")));
    this.#args.replaceChildren();
    const show = () => this.element.open && !this.#args.firstChild && fill(this.#args, exactArguments(args));
    this.element.ontoggle = show;
    show();
  }

  delegate() {
    this.element.classList.add("agent");
    this.element.open = true;
    this.written = true;
    this.element.ontoggle = null;
    this.#args.replaceChildren();
    this.#brief.textContent = "sub-agent";
  }

  spend(usage) {
    this.#usage.input_tokens += usage.input_tokens;
    this.#usage.output_tokens += usage.output_tokens;
    this.#usage.cost_usd += usage.cost_usd ?? NaN;
  }

  setState(state, words = state) {
    this.element.dataset.state = state;
    this.#meta.textContent = words;
  }

  finish(event) {
    const { text, value } = event.output;
    const outcome = getOutcome(event);
    const shown = text || (typeof value === "string" ? value : JSON.stringify(value, null, 2));
    this.setState(outcome === "executed" ? "done" : outcome, joined(outcome !== "executed" && outcome, took(event), tokens(this.#usage)));
    fill(this.#result, shown && output(shown));
  }
}

export class Tree {
  element = h("div.tree");
  #calls = new Map();
  #steps = new Map(); // the latest of each conversation

  // within is where the events of a conversation go.
  within(place) {
    return this.#calls.get(place)?.inner ?? this.element;
  }

  note(place, text) {
    this.within(place).append(h("p.note", text));
  }

  add(event) {
    const place = event.place ?? "";
    if (event.usage && event.type !== "end") {
      for (let above = place; above; above = parentOf(above)) this.#calls.get(above)?.spend(event.usage);
    }
    switch (event.type) {
      case "task":
        this.#calls.get(place)?.delegate();
        return this.within(place).append(h("p.delegated", event.message.text ?? ""));
      case "reply":
        return this.#step(place, `Step ${event.step}`, event);
      case "plan":
        return this.#step(place, "Plan", event);
      case "summary":
        return this.within(place).append(folded(joined("Earlier steps were summarised", tokens(event.usage)), event.text ?? ""));
      case "feedback":
      case "notice":
        return this.note(place, event.text);
      case "approval":
        return this.#call(event).setState("waiting");
      case "decision":
        return this.#calls.get(place)?.setState("waiting", event.decision.approved ? "approved" : "denied");
      case "started":
        return this.#call(event).setState("running");
      case "finished":
        return this.#call(event).finish(event);
    }
  }

  #step(place, title, event) {
    const { text, reasoning, calls, author } = event.message;
    const answers = event.type === "reply" && !calls && !event.error;
    const element = h(
      "section.step",
      h("header", h("h3", title), h("span.meta", { title: author ?? "" }, joined(answers && "answer", took(event), tokens(event.usage)))),
      reasoning && folded("Reasoning", reasoning),
      text && !answers && markdown(text),
      event.error && h("p.note", event.error),
    );
    this.within(place).append(element);
    this.#steps.set(place, { element, inline: event.inline });
  }

  #call({ place, call, origin, kind }) {
    if (!this.#calls.has(place)) {
      const parent = parentOf(place);
      const step = origin === "model" ? this.#steps.get(parent) : undefined;
      this.#calls.set(place, new Call(call.name, kind, step?.inline));
      (step?.element ?? this.within(parent)).append(this.#calls.get(place).element);
    }
    this.#calls.get(place).setArguments(call.args);
    return this.#calls.get(place);
  }
}
