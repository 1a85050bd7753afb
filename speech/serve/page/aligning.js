// Asking the server where new words are said, once the typing has paused.
import { retime } from "./draft.js";
import { post } from "./server.js";

const PAUSE_MS = 800, RETRY_MS = 10_000;
const CONTEXT_WORDS = 6, CONTEXT_S = 15; // on each side, which hold the new words in place

export class Aligner {
  #timer = null;
  #busy = false;
  #recording = null;

  // `offer` resolves to the name by which the server knows the recording.
  constructor(editor, offer, onFault) {
    Object.assign(this, { editor, offer, onFault });
  }

  soon(delay = PAUSE_MS) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#next(), delay);
  }

  async #next() {
    const { editor } = this, asked = firstRun(editor.draft);
    if (!asked) this.onFault(null);
    if (this.#busy || !asked || !editor.root.isConnected) return;
    this.#busy = true;
    try {
      const times = await this.#ask(asked), now = firstRun(editor.draft);
      if (now?.words.length === asked.words.length && now.words.every((word, i) => word === asked.words[i])) {
        const timed = (word, i) => ({ ...word, ...times[i], estimated: word.estimated && i >= asked.stop });
        editor.improve(retime(editor.draft, new Map(asked.words.map((word, i) => [word, timed(word, i)]))));
        this.soon(0);
      } else this.soon();
    } catch (error) {
      this.onFault(error);
      if (error.status !== 400 && error.status !== 413) this.soon(RETRY_MS);
    }
    this.#busy = false;
  }

  async #ask(asked) {
    const send = () => post("page/align", JSON.stringify({ recording: this.#recording, ...asked }));
    try {
      if (this.#recording) return await send();
    } catch (error) {
      if (error.status !== 404) throw error; // the server keeps a recording only for a while
    }
    this.#recording = await this.offer();
    return send();
  }
}

// The first words with estimated times are those from `first` to `stop`, among their neighbours.
function firstRun({ lines, rest }) {
  const index = lines.findIndex(({ words }) => words.some((word) => word.estimated)), line = lines[index];
  if (!line) return null;
  const near = lines.slice(Math.max(0, index - CONTEXT_WORDS), index + 1 + CONTEXT_WORDS);
  const all = near.filter(({ channel }) => channel === line.channel).flatMap(({ words }) => words);
  const first = all.findIndex((word) => word.estimated);
  let stop = first;
  while (all[stop]?.estimated) stop++;
  const before = all.slice(0, first).slice(-CONTEXT_WORDS).filter(({ end }) => end > all[first].start - CONTEXT_S);
  const after = all.slice(stop, stop + CONTEXT_WORDS).filter(({ start }) => start < all[stop - 1].end + CONTEXT_S);
  const words = [...before, ...all.slice(first, stop), ...after];
  return { words, first: before.length, stop: words.length - after.length, language: line.language ?? rest.language };
}
