// A session's files: downloads, and pictures.

import { get, path, send } from "./api.js";
import { h, toast } from "./dom.js";
import { exact } from "./exact.js";
import { size, when } from "./format.js";

const MAX_PICTURE_BYTES = 20 << 20;

export const isRaster = (type) => ["image/png", "image/jpeg", "image/gif", "image/webp"].includes(type);

export const picture = ({ media_type, data }) => isRaster(media_type) && h("img.picture", { src: `data:${media_type};base64,${data}`, alt: "Image" });

export const listFiles = (session) => get(path("sessions", session, "files"));

const content = async (session, file) =>
  (await send(`${path("sessions", session, "files", file.path)}?${new URLSearchParams({ version: file.modified })}`)).blob();

/**
 * @param {Blob} blob
 * @returns {Promise<string>} a data: URL with the blob's type and content
 */
export function readDataURL(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

export async function filePicture(session, file) {
  if (!/\.(png|jpe?g|gif|webp|svg)$/i.test(file.path) || file.size > MAX_PICTURE_BYTES) return null;
  const blob = await content(session, file);
  if (/\.svg$/i.test(file.path)) {
    // In an img, SVG runs no script and loads nothing. Unlike a blob: URL, a data: URL does not share this origin if opened in a tab.
    const src = await readDataURL(new Blob([blob], { type: "image/svg+xml" }));
    return h("img.picture", { src, alt: file.path, onerror: ({ target }) => target.remove() });
  }
  if (!isRaster(blob.type)) return null;
  const src = URL.createObjectURL(blob);
  const release = () => URL.revokeObjectURL(src);
  return h("img.picture", { src, alt: file.path, onload: release, onerror: release });
}

async function download(session, file) {
  const href = URL.createObjectURL(await content(session, file));
  h("a", { href, download: file.path.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function fileButton(session, file) {
  const onclick = () => download(session, file).catch(toast);
  return h("button.file", { onclick, title: "Download" }, h("span", exact(file.path)), h("span.meta", size(file.size)));
}

export async function showFiles(session) {
  const { files, truncated } = await listFiles(session);
  const dialog = h(
    "dialog",
    { ariaLabel: "Files", onclose: () => dialog.remove() },
    h("header", h("h2", "Files"), h("button.plain", { onclick: () => dialog.close() }, "Close")),
    files.length === 0 && h("p.quiet", "This session has no files yet."),
    h("ul", files.map((file) => h("li", fileButton(session, file), h("span.meta", when(file.modified))))),
    truncated && h("p.quiet", "There are more than can be listed."),
  );
  document.body.append(dialog);
  dialog.showModal();
}
