// A turn's file changes: their diff, and undo and redo.

import { get, path, post } from "./api.js";
import { fill, h, toast } from "./dom.js";
import { count, joined } from "./format.js";

/**
 * @typedef {object} TurnSummary
 * @property {number} seq
 * @property {{path: string, size: number, modified: string}[]} files
 * @property {number} file_count
 * @property {number} changed_count
 * @property {boolean} undone
 * @property {boolean} can_undo
 * @property {boolean} can_redo
 */

const MAX_COLORED_LINES = 5000;

/**
 * @param {string} diff in git's format
 * @returns {HTMLElement}
 */
function renderDiff(diff) {
  const lines = diff.split(/(?<=\n)/);
  let isInHunk = false;
  const renderLine = (line) => {
    isInHunk = line.startsWith("@@") || (isInHunk && !line.startsWith("diff "));
    const className = isInHunk ? { "+": "added", "-": "removed", "@": "comment" }[line[0]] : "heading";
    return className ? h("span." + className, line) : line;
  };
  return h("pre", { tabIndex: 0 }, lines.slice(0, MAX_COLORED_LINES).map(renderLine), lines.slice(MAX_COLORED_LINES).join(""));
}

export class Changes {
  #summary = h("summary");
  #diff = h("div");
  #button = h("button.reverse");
  #keptFiles = h("p.note", { role: "status" });
  #url;
  element = h("details.changes", { hidden: true, ontoggle: () => this.#loadDiff().catch(toast) }, this.#summary, this.#diff, this.#button, this.#keptFiles);

  /** @param {{session: string, seq: number}} task */
  constructor({ session, seq }) {
    this.#url = path("sessions", session, "turns", seq);
  }

  /** @param {TurnSummary} summary */
  show({ changed_count, undone, can_undo, can_redo }) {
    this.element.hidden = changed_count === 0;
    this.#summary.textContent = joined(`${count(changed_count, "file")} changed`, undone && "undone");
    this.#button.hidden = !can_undo && !can_redo;
    this.#button.textContent = can_undo ? "Undo" : "Redo";
    this.#button.onclick = ({ detail }) => detail > 1 || this.#reverse(can_undo ? "undo" : "redo");
    this.#loadDiff().catch(toast);
  }

  async #loadDiff() {
    if (this.element.open && !this.element.hidden) fill(this.#diff, renderDiff((await get(this.#url + "/diff")).diff));
  }

  /** @param {"undo" | "redo"} operation */
  async #reverse(operation) {
    if (this.#button.ariaBusy) return;
    this.#button.ariaBusy = "true";
    const { kept = [] } = (await post(`${this.#url}/${operation}`).catch(toast)) ?? {};
    this.#keptFiles.textContent = kept.map((file) => `${file.path} was left unchanged: ${file.why}`).join("\n");
    this.#button.ariaBusy = null;
  }
}
