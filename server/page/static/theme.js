// Light or dark: as the system is, unless the reader chooses.

import { $ } from "./dom.js";

const KEY = "errand.theme";
const NEXT = { auto: "light", light: "dark", dark: "auto" };

export function useTheme(theme = localStorage.getItem(KEY) ?? "auto") {
  localStorage.setItem(KEY, theme);
  document.documentElement.dataset.theme = theme;
  $("theme").textContent = `Theme: ${theme}`;
  $("theme").onclick = () => useTheme(NEXT[theme]);
}
