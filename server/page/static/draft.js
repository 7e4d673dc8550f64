// A reply that is still arriving.

import { fill, h } from "./dom.js";
import { renderMarkdown } from "./markdown.js";

export class Draft {
  #pieces = { text: "", reasoning: "" };
  #timer = 0;
  #wait = 0;
  element = h("div.draft");

  /** @returns {string} the text that has arrived */
  get text() {
    return this.#pieces.text;
  }

  add(event) {
    this.#pieces[event.type] += event.text;
    this.#timer ||= setTimeout(() => this.#draw(), this.#wait);
  }

  // A long reply is drawn less often, so that drawing takes a fixed share of the time.
  async #draw() {
    const began = performance.now();
    const { text, reasoning } = this.#pieces;
    fill(this.element, text ? h("div.markdown", await renderMarkdown(text)) : h("p.thinking", reasoning.slice(-400)));
    this.#wait = 80 + 2 * (performance.now() - began);
    const isStale = text !== this.#pieces.text && this.element.isConnected;
    this.#timer = isStale ? setTimeout(() => this.#draw(), this.#wait) : 0;
  }

  remove() {
    clearTimeout(this.#timer);
    this.element.remove();
  }
}
