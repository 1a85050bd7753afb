// Undoing and redoing. A state is a draft with its cursor.

const BURST_MS = 1500; // typing with no longer pause is undone at once
const MOST_STEPS = 1000;

export class History {
  #past = [];
  #future = [];
  #burst = {};

  // A change is about to leave this state. Those of one `kind` in quick succession are one step.
  record(state, kind) {
    const now = performance.now();
    if (!kind || kind !== this.#burst.kind || now - this.#burst.at > BURST_MS) {
      this.#past = [...this.#past.slice(1 - MOST_STEPS), state];
    }
    [this.#future, this.#burst] = [[], { kind, at: now }];
  }

  // Each returns the state to go to from this one, if there is one.
  undo = (state) => this.#travel(state, this.#past, this.#future);
  redo = (state) => this.#travel(state, this.#future, this.#past);

  #travel(state, from, to) {
    if (from.length) to.push(state);
    this.#burst = {};
    return from.pop();
  }
}
