// Talks to the server. The token travels in a header, never in a URL or a cookie.

const TOKEN = "errand.token";

export const setToken = (token) => (token ? localStorage.setItem(TOKEN, token) : localStorage.removeItem(TOKEN));
export const hasToken = () => localStorage.getItem(TOKEN) !== null;

export const path = (...parts) => "api/" + parts.join("/").split("/").map(encodeURIComponent).join("/");

// A number that JavaScript would round or respell keeps its own digits, since an approver vouches for them.
export const parse = (text) =>
  JSON.parse(text, (_, value, { source }) => (typeof value === "number" && source !== String(value) ? JSON.rawJSON(source) : value));

export async function send(url, options = {}) {
  const headers = { ...options.headers, Authorization: "Bearer " + localStorage.getItem(TOKEN) };
  const response = await fetch(url, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw Object.assign(new Error(body?.error?.message ?? `The server answered ${response.status}.`), { status: response.status });
}

export const get = async (url, options) => parse(await (await send(url, options)).text());

export const post = (url, body = {}, headers = {}) =>
  get(url, { method: "POST", body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } });

// list reads the first pages of a listing.
export async function list(name, pages, query = {}) {
  const items = [];
  let next = "";
  do {
    const page = await get(`${path(name)}?${new URLSearchParams({ ...query, after: next })}`);
    items.push(...page[name]);
    next = page.next;
  } while (next && --pages > 0);
  return { items, more: Boolean(next) };
}
