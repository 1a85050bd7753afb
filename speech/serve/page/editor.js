// The editor of one transcript: its draft, and what the keys and buttons do.
import { Aligner } from "./aligning.js";
import { accept, doubtsIn } from "./doubts.js";
import { offerDownloads, offerHeld } from "./downloads.js";
import { compare, rangeIn, replace, startOf, textIn } from "./draft.js";
import { Finder } from "./finder.js";
import { History } from "./history.js";
import { fromTranscript, toJson } from "./json.js";
import { EDITOR } from "./markup.js";
import { Player } from "./player.js";
import { Saver } from "./saving.js";
import { Sheet } from "./sheet.js";
import { Speakers } from "./speakers.js";
import { give, turnAt } from "./turns.js";
import { say, warn } from "./view.js";
import { offsets } from "./words.js";

const KEYS = {
  "Escape": "toggle", "F1": "back", "F2": "forward", "F3": "slower", "F4": "faster", "Ctrl+Enter": "playHere",
  "F8": "next", "Shift+F8": "previous", "F9": "accept", "Ctrl+F": "find", "Ctrl+H": "find",
  "Ctrl+Z": "undo", "Ctrl+Shift+Z": "redo", "Ctrl+Y": "redo", "Ctrl+S": "nothing",
};
const ROUND_S = 1; // that is played before and after a doubtful word

export class Editor {
  #cursor = rangeIn(0, 0); // while the focus is elsewhere
  #history = new History();
  #notes = {};

  // `place`, `version` and `held` are as in saving.js, and `offerRecording` as in aligning.js.
  constructor(root, { transcript, stem, place, version, held = [], offerRecording }) {
    root.innerHTML = EDITOR;
    const part = (selector) => root.querySelector(selector);
    Object.assign(this, { root, part, draft: fromTranscript(transcript) });
    this.sheet = new Sheet(part(".transcript"), (range, typed) => this.#type(range, typed));
    this.player = new Player(root, this.sheet, () => this.draft.lines, transcript.duration);
    this.speakers = new Speakers(part(".names"), this);
    this.finder = new Finder(part(".finder"), this);
    this.saver = new Saver(place, version, (isSaved, error) => this.#showSaving(isSaved, error));
    this.aligner = new Aligner(this, offerRecording, (error) =>
      this.note("aligning", error && `the times of new words are only estimated: ${error.message}`),
    );
    this.downloads = offerDownloads(part(".downloads"), part(".fault"), stem, () => toJson(this.draft));
    offerHeld(part(".held"), stem, held);
    this.#listen();
    this.#show();
    this.note("playing", null);
    this.aligner.soon();
  }

  get cursor() {
    return (document.activeElement === this.sheet.box && this.sheet.selection) || this.#cursor;
  }

  set cursor(range) {
    this.#cursor = range;
    if (document.activeElement === this.sheet.box) this.sheet.select(range);
  }

  focus(range = this.cursor) {
    this.sheet.select((this.#cursor = range));
    this.sheet.reveal(range.from);
  }

  // `kind` is as in history.js.
  change(draft, caret = null, kind = null) {
    const { cursor } = this;
    this.#history.record({ draft: this.draft, cursor }, kind);
    this.#enter(draft, caret ? { from: caret, to: caret } : cursor);
  }

  // For better times, which are no step of the history and leave the text as it is.
  improve(draft) {
    this.draft = draft;
    this.#show();
    this.save();
  }

  save() {
    const { draft } = this;
    this.saver.save(() => toJson(draft));
  }

  give(number, range = this.cursor) {
    if (number >= this.draft.speakers.length) return;
    const { draft, caret } = give(this.draft, range, this.draft.speakers[number]);
    this.change(draft, draft.lines.length === this.draft.lines.length ? null : caret);
    this.focus();
  }

  // Of the range after the cursor or before it, going round at the ends. For 0, at or after it.
  indexFromCursor(ranges, direction) {
    const { from: start, to: end } = this.cursor;
    const isAfter = ({ from, to }) => compare(from, start) >= 0 && (!direction || compare(to, end) > 0);
    if (direction >= 0) return Math.max(0, ranges.findIndex(isAfter));
    return (ranges.findLastIndex(({ from }) => compare(from, start) < 0) + ranges.length) % ranges.length;
  }

  note(kind, message) {
    this.#notes[kind] = message;
    warn(this.part(".notes"), [...(this.draft.rest.warnings ?? []), ...Object.values(this.#notes).filter(Boolean)]);
  }

  #actions = {
    toggle: () => this.player.toggle(),
    back: () => this.player.skip(-1),
    forward: () => this.player.skip(1),
    slower: () => this.player.changeSpeed(-1),
    faster: () => this.player.changeSpeed(1),
    playHere: () => this.player.play(this.#timeAt(this.cursor.from)),
    next: () => this.#check(1),
    previous: () => this.#check(-1),
    accept: () => {
      this.change(accept(this.draft, this.cursor));
      this.#check(1);
    },
    find: () => this.finder.open(textIn(this.draft, this.cursor)),
    undo: () => this.#travel(this.#history.undo),
    redo: () => this.#travel(this.#history.redo),
    nothing() {},
  };

  #listen() {
    const { root, sheet } = this;
    for (const button of root.querySelectorAll("[data-does]")) button.onclick = this.#actions[button.dataset.does];
    root.onkeydown = (event) => this.press(event);
    addEventListener("focus", () => this.#catchUp());
    sheet.box.onblur = () => (this.#cursor = sheet.selection ?? this.#cursor);
    sheet.box.onclick = (event) => this.#click(event);
    sheet.box.oncopy = sheet.box.oncut = (event) => {
      const { cursor } = this, text = textIn(this.draft, cursor);
      if (!text) return;
      event.preventDefault();
      event.clipboardData.setData("text/plain", text);
      if (event.type === "cut") this.#type(cursor, "");
    };
  }

  press(event) {
    if (event.isComposing || event.altKey || event.defaultPrevented) return;
    const control = event.ctrlKey || event.metaKey, digit = control && event.code.match(/^Digit([1-9])/)?.[1];
    // On a keyboard for another alphabet, a shortcut goes by the place of its key.
    const key = /^[ -~]+$/.test(event.key) ? event.key.replace(/^.$/, (it) => it.toUpperCase()) : event.code.slice(3);
    const action = KEYS[`${control ? "Ctrl+" : ""}${event.shiftKey ? "Shift+" : ""}${key}`];
    if (digit) this.give(digit - 1, event.shiftKey ? turnAt(this.draft, this.cursor.from.line) : this.cursor);
    else if (action) this.#actions[action]();
    else return;
    event.preventDefault();
  }

  // A click in the text leaves playing audio alone, since it is mostly made to correct a word.
  #click({ target, clientX, ctrlKey, metaKey }) {
    const line = this.sheet.lineOf(target), { from, to } = this.cursor;
    if (line < 0 || compare(from, to)) return;
    if (clientX < target.closest(".line").firstChild.getBoundingClientRect().left && !target.matches(".line")) {
      this.player.play(startOf(this.draft.lines[line]));
    } else if (target.matches(".line") && target.dataset.speaker) this.focus(turnAt(this.draft, line));
    else if (ctrlKey || metaKey) this.player.play(this.#timeAt(from));
    else if (this.player.audio.paused) this.player.seek(this.#timeAt(from));
  }

  #timeAt({ line: index, at }) {
    const line = this.draft.lines[index];
    return line.words[offsets(line).findLastIndex(([start]) => start <= at)]?.start ?? startOf(line);
  }

  #type(range, typed) {
    const { draft, caret } = replace(this.draft, range, typed);
    const staysInLine = range.from.line === range.to.line && !typed.includes("\n");
    if (!staysInLine || typed || range.from.at < range.to.at) this.change(draft, caret, staysInLine && `line ${caret.line}`);
    else this.#show(range);
    this.sheet.reveal(caret);
  }

  #travel(step) {
    const state = step({ draft: this.draft, cursor: this.cursor });
    if (!state) return;
    this.#enter(state.draft, state.cursor);
    this.sheet.reveal(state.cursor.from);
  }

  // The history is dropped, since to undo would then be to undo the other tab's work too.
  async #catchUp() {
    const transcript = await this.saver.news();
    if (!transcript) return;
    const draft = fromTranscript(transcript), line = Math.min(this.cursor.from.line, draft.lines.length - 1);
    [this.draft, this.#history] = [draft, new History()];
    this.#show(rangeIn(line, 0));
  }

  #check(direction) {
    const doubts = this.draft.lines.flatMap((line, index) =>
      doubtsIn(line).map((doubt) => ({ ...doubt, ...rangeIn(index, doubt.from, doubt.to) })),
    );
    const doubt = doubts[this.indexFromCursor(doubts, direction)];
    this.focus(doubt);
    if (doubt) this.player.play(doubt.start - ROUND_S, doubt.end + ROUND_S);
  }

  #enter(draft, cursor) {
    this.draft = draft;
    this.#show(cursor);
    this.save();
    this.aligner.soon();
  }

  #show(cursor = null) {
    const { draft } = this, left = draft.lines.reduce((sum, line) => sum + doubtsIn(line).length, 0);
    this.sheet.show(draft);
    if (cursor) this.cursor = cursor;
    if (draft.speakers !== this.shownSpeakers) this.speakers.show((this.shownSpeakers = draft.speakers));
    this.player.refresh();
    this.downloads.withSpeakers(draft.speakers.length > 0);
    this.part(".left").textContent = left ? `${left} to check` : "Nothing to check";
  }

  #showSaving(isSaved, error) {
    this.root.classList.toggle("unsaved", !isSaved);
    this.part(".saved").textContent = isSaved ? "Saved" : error ? "Not saved" : "Saving…";
    const advice = error?.status === 409 ? " Reload to see that version; this one can then still be downloaded." : "";
    if (error || isSaved) say(this.part(".fault"), error ? `Not saved: ${error.message}${advice}` : "", true);
  }
}
