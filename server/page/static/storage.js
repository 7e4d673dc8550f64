// Keeps unsent messages and stopped replies in the browser: text in localStorage, and files in IndexedDB.
// If the browser refuses to store them, they last only as long as the view.

const PREFIX = "errand.unsent/";

/**
 * @param {{name: string}} me
 * @param {string} [session] omitted for a new chat
 * @param {number} [seq] the end event of a stopped reply
 * @returns {string} a key that starts with the key of the session
 */
export const formatStorageKey = (me, session = "new", seq = "") => `${PREFIX}${encodeURIComponent(me.name)}/${session}/${seq}`;

/**
 * @param {string} key
 * @returns {string}
 */
export const loadText = (key) => localStorage.getItem(key) ?? "";

/**
 * @param {string} key
 * @param {string} text empty to delete the entry
 */
export function saveText(key, text) {
  localStorage.removeItem(key);
  try {
    if (text) localStorage.setItem(key, text);
  } catch (error) {
    if (error.name !== "QuotaExceededError") throw error;
  }
}

/** @type {Promise<IDBDatabase> | undefined} */
let database;

/**
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => IDBRequest} operate
 * @returns {Promise<any>} the request's result once the transaction has committed, or undefined if it failed
 */
function runTransaction(mode, operate) {
  database ??= new Promise((resolve, reject) => {
    const request = indexedDB.open("errand");
    request.onupgradeneeded = () => request.result.createObjectStore("attachments");
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
  const run = (db) =>
    new Promise((resolve) => {
      const request = operate(db.transaction("attachments", mode).objectStore("attachments"));
      request.transaction.oncomplete = () => resolve(request.result);
      request.transaction.onabort = () => resolve(undefined);
    });
  return database.then(run).catch(() => undefined);
}

/**
 * @param {string} key
 * @returns {Promise<File[]>}
 */
export const loadFiles = async (key) => (await runTransaction("readonly", (store) => store.get(key))) ?? [];

/**
 * @param {string} key
 * @param {File[]} files
 */
export function saveFiles(key, [...files]) {
  return runTransaction("readwrite", (store) => (files.length > 0 ? store.put(files, key) : store.delete(key)));
}

/** @param {string} [prefix] the key of a session; by default, everything is deleted */
export function clearStorage(prefix = PREFIX) {
  for (const key of Object.keys(localStorage)) if (key.startsWith(prefix)) localStorage.removeItem(key);
  return runTransaction("readwrite", (store) => store.delete(IDBKeyRange.bound(prefix, prefix + "\uffff")));
}
