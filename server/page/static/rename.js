// The dialog that renames a session.

import { h } from "./dom.js";

/**
 * @param {string} currentTitle
 * @param {(title: string) => Promise<void>} save the dialog stays open, with the error, if this rejects
 */
export function askForTitle(currentTitle, save) {
  const field = h("input", { id: "new-title", value: currentTitle, maxLength: 120, required: true, ariaLabel: "Title" });
  const errorText = h("p.error", { role: "alert" });
  const close = () => dialog.close();
  const onsubmit = (event) => {
    event.preventDefault();
    save(field.value).then(close, (error) => (errorText.textContent = error.message));
  };
  const dialog = h(
    "dialog",
    { ariaLabel: "Rename the session", onclose: () => dialog.remove() },
    h("header", h("h2", "Rename the session"), h("button.plain", { onclick: close }, "Cancel")),
    h("form", { onsubmit }, field, errorText, h("button.primary", "Save")),
  );
  document.body.append(dialog);
  dialog.showModal();
  field.focus();
  field.select();
}
