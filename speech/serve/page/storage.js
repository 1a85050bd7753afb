// What stays in this browser until the user removes it. Each card has an entry in "cards", which
// changes with every edit, and a recording has one in "media", which is large and does not.

const database = new Promise((resolve, reject) => {
  const request = indexedDB.open("speech", 1);
  request.onupgradeneeded = () => ["cards", "media"].forEach((name) => request.result.createObjectStore(name));
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

// Resolves, once the transaction is complete, to the result of the request that `act` returns.
async function transact(name, mode, act) {
  const transaction = (await database).transaction(name, mode), request = act(transaction.objectStore(name));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(new Error(`The browser cannot store it (${transaction.error?.name}).`));
  });
}

export const allCards = () => transact("cards", "readonly", (store) => store.getAllKeys());
export const read = (name, id) => transact(name, "readonly", (store) => store.get(id));

export function keep(name, id, value) {
  navigator.storage?.persist(); // or the browser may clear it when the disk is nearly full
  return transact(name, "readwrite", (store) => store.put(value, id));
}

export const forget = (id) =>
  Promise.all(["cards", "media"].map((name) => transact(name, "readwrite", (store) => store.delete(id))));

// For `Saver`. The card is made by the first write, whose base is 0.
export function cardPlace(id, details) {
  async function write({ text, base, writer }) {
    let version = null;
    await transact("cards", "readwrite", (store) => {
      const request = store.get(id);
      request.onsuccess = () => {
        const card = request.result ?? { version: 0 };
        if (card.text === text) version = card.version;
        else if (card.version === base || card.writer === writer) {
          version = card.version + 1;
          store.put({ ...details, ...card, text, writer, version }, id);
        }
      };
      return request;
    });
    if (version) return version;
    throw Object.assign(new Error("It has been changed or removed in another tab."), { status: 409 });
  }

  async function changedFrom(known) {
    const { text, version } = await read("cards", id);
    return version === known ? null : { transcript: JSON.parse(text), version };
  }

  return { name: id, write, changedFrom };
}
