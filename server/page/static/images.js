// Encodes the images that the model sees. The workspace gets the originals.

import { readDataURL } from "./files.js";

const MAX_IMAGE_BYTES = 3 << 20;
// In base64, this fits the server's default limit of 16 MiB for a request.
const MAX_TOTAL_BYTES = 9 << 20;
const MAX_EDGE_PIXELS = 2048;
const MIN_EDGE_PIXELS = 128;

/**
 * @param {File} file
 * @param {number} maxBytes
 * @returns {Promise<Blob>} file if it fits maxBytes, and otherwise a smaller JPEG with the EXIF orientation applied
 */
async function downscaleImage(file, maxBytes) {
  if (file.size <= maxBytes) return file;
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a readable image.`);
  });
  try {
    const longEdge = Math.max(bitmap.width, bitmap.height);
    for (let edge = Math.min(longEdge, MAX_EDGE_PIXELS); ; edge *= 0.7) {
      const [width, height] = [bitmap.width, bitmap.height].map((length) => Math.ceil((length * edge) / longEdge));
      const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
      Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" }); // JPEG has no transparency
      context.fillRect(0, 0, width, height);
      context.drawImage(bitmap, 0, 0, width, height);
      const blob = await context.canvas.convertToBlob({ type: "image/jpeg", quality: 0.85 });
      if (blob.size <= maxBytes || edge < MIN_EDGE_PIXELS) return blob;
    }
  } finally {
    bitmap.close();
  }
}

/**
 * @param {File[]} files PNG, JPEG, GIF or WebP
 * @returns {Promise<{media_type: string, data: string}[]>}
 */
export async function encodeImages(files) {
  const images = [];
  for (const file of files) {
    const blob = await downscaleImage(file, Math.min(MAX_IMAGE_BYTES, MAX_TOTAL_BYTES / files.length));
    images.push({ media_type: blob.type, data: (await readDataURL(blob)).split(",")[1] });
  }
  return images;
}
