// Builds elements. Strings become text nodes: nothing on this page is ever parsed as HTML.

export const $ = (id) => document.getElementById(id);

// h("p.quiet", {title: "…"}, "text", child) makes an element. The properties may be left out, and empty children are.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  for (const name of classes) element.classList.add(name);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

let fading;

export function toast(error) {
  if (error.name === "AbortError") return;
  $("toast").textContent = error.message;
  clearTimeout(fading);
  fading = setTimeout(() => ($("toast").textContent = ""), 8000);
}

// An Enter that picks a candidate in an input method is not ours. Safari ends the composition first, and tells only by the key code.
// A touch keyboard has no Shift+Enter, so there Enter breaks the line.
export function onEnter(field, action) {
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    if (matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    action();
  });
}
