// Find and replace.
import { compare, rangeIn, replace } from "./draft.js";
import { startsUnspaced } from "./words.js";

const LETTER = "[\\p{L}\\p{N}\\p{M}]";

export class Finder {
  #found = null;

  constructor(row, editor) {
    const part = (selector) => row.querySelector(selector);
    Object.assign(this, { row, editor, part, sought: part(".sought"), count: part("output") });
    const onEnter = (act) => (event) => event.key === "Enter" && !event.isComposing ? act(event) : undefined;
    this.sought.oninput = part(".whole").onchange = part(".case").onchange = () => this.#go(0);
    this.sought.onkeydown = onEnter(({ shiftKey }) => this.#go(shiftKey ? -1 : 1));
    part(".replacement").onkeydown = onEnter(() => this.#replaceOne());
    part(".next").onclick = () => this.#go(1);
    part(".one").onclick = () => this.#replaceOne();
    part(".all").onclick = () => this.#replaceAll();
    row.onkeydown = (event) => {
      if (event.key !== "Escape") return;
      event.stopPropagation();
      this.close();
    };
  }

  open(text) {
    this.row.hidden = false;
    if (text && !text.includes("\n")) this.sought.value = text;
    this.sought.focus();
    this.sought.select();
    this.#go(0);
  }

  close() {
    this.row.hidden = true;
    this.editor.sheet.highlight("found", null);
    this.editor.focus();
  }

  #matches() {
    const text = this.sought.value;
    if (!text) return [];
    let pattern = text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/['’]/g, "['’]");
    if (this.part(".whole").checked && !startsUnspaced(text)) pattern = `(?<!${LETTER})${pattern}(?!${LETTER})`;
    const sought = new RegExp(pattern, this.part(".case").checked ? "gu" : "giu");
    return this.editor.draft.lines.flatMap((line, number) =>
      [...line.text.matchAll(sought)].map(({ 0: found, index }) => rangeIn(number, index, index + found.length)),
    );
  }

  // To the match after the cursor, or before it. With no direction, one at the cursor will do.
  #go(direction) {
    const { editor } = this, matches = this.#matches();
    const index = editor.indexFromCursor(matches, direction);
    this.#found = matches[index];
    this.count.value = matches.length ? `${index + 1} of ${matches.length}` : this.sought.value && "Not found";
    editor.sheet.highlight("found", this.#found);
    if (!this.#found) return;
    editor.cursor = this.#found;
    editor.sheet.reveal(this.#found.from);
  }

  #replaceOne() {
    const { editor } = this, shown = this.#found;
    this.#go(0);
    if (!this.#found || !shown || compare(shown.from, this.#found.from)) return; // the user has not seen it
    const { draft, caret } = replace(editor.draft, this.#found, this.part(".replacement").value);
    editor.change(draft, caret);
    this.#go(0);
  }

  #replaceAll() {
    const { editor } = this, matches = this.#matches(), typed = this.part(".replacement").value;
    if (!matches.length) return this.#go(0);
    editor.change(matches.reduceRight((draft, match) => replace(draft, match, typed).draft, editor.draft), matches[0].from);
    editor.sheet.highlight("found", (this.#found = null));
    this.count.value = `${matches.length} replaced`;
  }
}
