// Saving each change as it is made, and holding on to one that could not be saved.
//
// A `place` is a file on the server, or a card in the browser's database. It has a `name`, and
// `write({text, base, writer})`, which resolves to the new version. It fails with status 409 if the
// place is no longer at the version `base`, unless it was this `writer` who changed it. Its
// `changedFrom(version)` resolves to {transcript, version}, or to null if that version still stands.
import { uniqueName } from "./view.js";

const BETWEEN_MS = 250, RETRY_MS = 2000;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const prefix = (place) => `unsaved ${place.name} `;
const heldKeys = (place) => Object.keys(localStorage).filter((key) => key.startsWith(prefix(place)));

export class Saver {
  #writer = uniqueName();
  #text = null; // a function that gives what is yet to be saved
  #held = null;
  #busy = false;

  // `onState` is given whether all is saved, and the error if saving failed.
  constructor(place, version, onState) {
    Object.assign(this, { place, version, onState });
    addEventListener("pagehide", () => this.#hold());
  }

  save(text) {
    this.#text = text;
    if (!this.#held) this.onState(false);
    if (!this.#busy) this.#write();
  }

  // What another tab or program has saved, unless this one has changes of its own.
  async news() {
    const { version } = this, news = this.#text ? null : await this.place.changedFrom(version).catch(() => null);
    if (!news || this.#text || this.version !== version) return null;
    this.version = news.version;
    return news.transcript;
  }

  stop() {
    this.#text = null;
    heldKeys(this.place).forEach((key) => localStorage.removeItem(key));
  }

  async #write() {
    this.#busy = true;
    while (this.#text) {
      let wait = BETWEEN_MS;
      await sleep(0); // the key is shown first
      const text = this.#text;
      try {
        if (text) this.version = await this.place.write(this.#request());
        if (this.#text === text) this.#text = null;
        if (this.#held) localStorage.removeItem(prefix(this.place) + this.#writer);
        this.#held = null;
        this.onState(!this.#text);
      } catch (error) {
        this.#hold();
        this.onState(false, error);
        wait = RETRY_MS;
      }
      await sleep(wait);
    }
    this.#busy = false;
  }

  #request() {
    return { text: this.#text(), base: this.version, writer: this.#writer };
  }

  // Local storage is the only store that a closing page is sure to finish writing to.
  #hold() {
    if (!this.#text || this.#held === this.#text) return;
    this.#held = this.#text;
    try {
      localStorage.setItem(prefix(this.place) + this.#writer, JSON.stringify(this.#request()));
    } catch {
      // It is full. The page still says that the change is not saved, and warns before it closes.
    }
  }
}

// Saves what earlier pages could not. Resolves to those of their versions that still cannot be.
export async function saveHeld(place) {
  const left = [];
  for (const key of heldKeys(place)) {
    const request = JSON.parse(localStorage.getItem(key)), discard = () => localStorage.removeItem(key);
    await place.write(request).then(discard, () => left.push({ text: request.text, discard }));
  }
  return left;
}
