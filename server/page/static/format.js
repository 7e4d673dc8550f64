// Writes numbers and times for people.

import { h } from "./dom.js";

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function duration(ms) {
  if (ms < 1000) return `${Math.max(1, Math.round(ms))} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor(ms / 1000) % 60} s`;
}

export const took = (event) => (event.duration_ns ? duration(event.duration_ns / 1e6) : "");

export function tokens(usage) {
  if (!usage?.input_tokens) return "";
  const about = usage.estimated ? "about " : "";
  return joined(`${about}${usage.input_tokens.toLocaleString("en")} tokens in, ${usage.output_tokens.toLocaleString("en")} out`, formatCost(usage.cost_usd));
}

/**
 * @param {number | undefined} usd A cost in US dollars, which is undefined or NaN if it is unknown.
 * @returns {string} The cost with at least two significant digits, or "".
 */
function formatCost(usd) {
  if (!Number.isFinite(usd)) return "";
  return `$${usd.toFixed(usd > 0 ? Math.max(2, 1 - Math.floor(Math.log10(usd))) : 2)}`;
}

export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1 << 20 ? `${Math.round(bytes / 1024)} KiB` : `${(bytes / (1 << 20)).toFixed(1)} MiB`;
}

export function when(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  const text = date.toLocaleString([], today ? { timeStyle: "short" } : { dateStyle: "medium", timeStyle: "short" });
  return h("time", { dateTime: time, title: date.toLocaleString() }, text);
}
