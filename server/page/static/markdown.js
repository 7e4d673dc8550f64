// Shows a model's Markdown. The server parses it into a tree of inert elements: HTML stays text, and links and images become addresses.

import { path, post } from "./api.js";
import { code } from "./code.js";
import { fill, h } from "./dom.js";

const MAX_BATCH_SIZE = 100;
const MAX_BATCH_CHARS = 1 << 20;

/** @typedef {string | {tag: string, class?: string, start?: number, language?: string, children?: TreeNode[]}} TreeNode */

/** @type {{text: string, resolve: (tree: TreeNode[]) => void}[]} */
const queue = [];

/** Sends the queued texts in batches. If a request fails, its texts are shown unformatted. */
function flushQueue() {
  while (queue.length > 0) {
    let charCount = 0;
    const overflowIndex = queue.findIndex(({ text }, i) => (charCount += text.length) > MAX_BATCH_CHARS || i === MAX_BATCH_SIZE);
    const batch = queue.splice(0, overflowIndex < 0 ? queue.length : Math.max(1, overflowIndex));
    post(path("markdown"), { texts: batch.map(({ text }) => text) })
      .catch(() => ({ trees: batch.map(({ text }) => [{ tag: "p", children: [text] }]) }))
      .then(({ trees }) => batch.forEach(({ resolve }, i) => resolve(trees[i])));
  }
}

/**
 * @param {TreeNode} node
 * @returns {string | HTMLElement}
 */
function buildNode(node) {
  if (typeof node === "string") return node;
  const { tag, class: className, start, language = "", children = [] } = node;
  if (tag === "pre") return code(children.join(""), language);
  return h(className ? `${tag}.${className}` : tag, start === undefined ? {} : { start }, children.map(buildNode));
}

/**
 * @param {string} text
 * @returns {Promise<(string | HTMLElement)[]>} the blocks of text
 */
export async function renderMarkdown(text) {
  const tree = await new Promise((resolve) => queue.push({ text, resolve }) === 1 && queueMicrotask(flushQueue));
  return tree.map(buildNode);
}

/**
 * @param {string} text
 * @returns {HTMLElement} an element that is filled once the server has parsed text
 */
export function markdown(text) {
  const element = h("div.markdown");
  renderMarkdown(text).then((blocks) => fill(element, blocks));
  return element;
}
