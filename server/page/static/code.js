// Shows code, and what it printed.

import { h } from "./dom.js";
import { count } from "./format.js";

const SHOWN = 20_000;
const KEYWORDS =
  "and as assert async await break class continue def del elif else except finally for from global if import in is lambda " +
  "nonlocal not or pass raise return try while with yield None True False";
const PYTHON = new RegExp(
  String.raw`(#.*)|("""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?)` +
    String.raw`|\b(${KEYWORDS.replaceAll(" ", "|")})\b|\b(\d[\d_.]*)`,
);
const KINDS = [null, "comment", "string", "keyword", "number"];

export function code(source, language) {
  if (!/^py/i.test(language) || source.length > SHOWN) return output(source);
  const parts = source.split(PYTHON).map((part, i) => (part && i % KINDS.length ? h("span." + KINDS[i % KINDS.length], part) : part));
  return h("pre", parts);
}

export function output(text) {
  const more = h("button.plain", { onclick: () => (box.textContent = text) }, `Show all ${count(text.length, "character")}`);
  const box = h("pre", text.slice(0, SHOWN), text.length > SHOWN && ["\n", more]);
  return box;
}
