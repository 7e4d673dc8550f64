// Finds out who is here: by the token in the link, the one that is remembered, or one that is typed.

import { get, hasToken, path, setToken } from "./api.js";
import { $ } from "./dom.js";
import { clearStorage } from "./storage.js";

const TOKEN_REVOKED = "The server no longer accepts your token. If it was restarted, it has printed a new one.";

// takeToken moves a token out of the address, so that it is not bookmarked or passed on.
export function takeToken() {
  if (!location.hash.startsWith("#token=")) return false;
  const written = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname);
  try {
    setToken(decodeURIComponent(written));
  } catch {
    setToken(written);
  }
  return true;
}

export function signOut() {
  setToken(null);
  clearStorage().finally(() => location.reload());
}

async function identify() {
  if (!JSON.rawJSON) throw new Error("This browser is too old to show arguments exactly. Use a current one.");
  const me = await get(path("me"));
  if (me.role === "monitor") throw new Error("This token is for the metrics only.");
  return me;
}

export async function signIn() {
  for (let isRemembered = !takeToken(); ; isRemembered = false) {
    try {
      if (hasToken()) return await identify().finally(() => ($("login").hidden = true));
    } catch (error) {
      if (error.status === 401) setToken(null);
      $("login-error").textContent = error.status !== 401 ? error.message : isRemembered ? TOKEN_REVOKED : "That token is not valid.";
    }
    $("login").hidden = false;
    $("token").select();
    setToken(await typed());
  }
}

function typed() {
  return new Promise((resolve) => {
    $("login").onsubmit = (event) => {
      event.preventDefault();
      const token = $("token").value.trim();
      if (/^[!-~]+$/.test(token)) resolve(token);
      else $("login-error").textContent = "A token has only ASCII letters, digits and punctuation.";
    };
  });
}
