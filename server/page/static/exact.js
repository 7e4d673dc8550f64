// Shows text that someone has to vouch for: all of it, with each character that cannot be seen spelled out.

import { h } from "./dom.js";

const UNSEEN = /((?:(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+|\n)/u;

const code = (character) => "U+" + character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");

export function exact(text) {
  return text.split(UNSEEN).flatMap((part, i) => {
    if (i % 2 === 0) return part;
    if (part === "\n") return [h("span.newline"), part];
    return h("span.unseen", { title: "Invisible characters" }, Array.from(part, code).join(" "));
  });
}

// A string is quoted by its style, which tells it from a number and shows the spaces at its ends.
export function exactArguments(args) {
  const rows = Object.entries(args ?? {}).map(([name, value]) => [
    h("dt", exact(name)),
    h("dd", typeof value === "string" ? h("span.quoted", exact(value)) : h("span.json", exact(JSON.stringify(value, null, 2)))),
  ]);
  return rows.length ? h("dl.arguments", rows) : h("p.quiet", "No arguments.");
}
