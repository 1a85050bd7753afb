// The text on the screen. The browser moves the cursor and selects, but never edits: each input
// is handed to `onType`, and the lines that it changes are drawn again.
import { doubtsIn } from "./doubts.js";
import { isGap, rangeIn, speakerOf, startOf } from "./draft.js";
import { clock, element, hue } from "./view.js";

// Lines are in blocks, and the browser passes over those that are far from view. Otherwise a key
// would take time in proportion to the whole text.
const BLOCK_LINES = 40;

export class Sheet {
  #rows = []; // for each line: its element, and what that shows
  #composing = null; // the row that an input method is writing in, which must be left alone

  constructor(box, onType) {
    this.box = box;
    box.append(element("div", { className: "block" }));
    box.addEventListener("keydown", () => this.#layOutNear(getSelection().focusNode));
    box.addEventListener("beforeinput", (event) => {
      if (!event.cancelable || this.#composing) return;
      event.preventDefault();
      const typed = typedBy(event), [target] = event.getTargetRanges();
      if (typed !== null) onType(target ? this.#rangeOf(target) : this.selection, typed);
    });
    box.addEventListener("compositionstart", () => {
      const { from, to } = this.selection;
      if (from.line !== to.line) onType({ from, to }, "");
      this.#composing = this.#rows[from.line];
    });
    box.addEventListener("compositionend", () => {
      const row = this.#composing, caret = this.selection.to.at;
      if (!row) return;
      const [from, to, typed] = difference(row.line.text, row.node.textContent, caret);
      this.#composing = row.line = row.shown = null;
      onType(rangeIn(this.#rows.indexOf(row), from, to), typed);
    });
  }

  show({ lines, speakers }) {
    let same = 0;
    while (same < Math.min(lines.length, this.#rows.length) && lines.at(-1 - same) === this.#rows.at(-1 - same).line) same++;
    const stop = this.#rows.length - same, more = lines.length - this.#rows.length;
    const added = Array.from({ length: more }, () => ({ node: element("div", { className: "line" }) }));
    const next = this.#rows[stop]?.node ?? null, block = next?.parentNode ?? this.box.lastChild;
    added.forEach(({ node }) => block.insertBefore(node, next));
    if (block.children.length > 2 * BLOCK_LINES) divide(block);
    this.#rows.slice(stop + more, stop).forEach(({ node }) => (node.parentNode.children.length > 1 ? node : node.parentNode).remove());
    this.#rows = [...this.#rows.slice(0, stop + Math.min(0, more)), ...added, ...this.#rows.slice(stop)];
    lines.forEach((line, index) => {
      const row = this.#rows[index], speaker = speakerOf(line);
      if (row.line !== line && row !== this.#composing) draw(row, line);
      const heading = speaker && (!index || speaker !== speakerOf(lines[index - 1])) ? speaker : "";
      const number = speakers.indexOf(speaker);
      if (heading === row.heading && number === row.number) return;
      Object.assign(row, { heading, number });
      row.node.dataset.speaker = heading;
      row.node.style.setProperty("--hue", hue(number));
      row.node.classList.toggle("named", number >= 0);
    });
  }

  // Null if it is elsewhere in the page.
  get selection() {
    const selection = getSelection(), range = selection.rangeCount ? selection.getRangeAt(0) : null;
    return this.box.contains(range?.commonAncestorContainer ?? null) ? this.#rangeOf(range) : null;
  }

  select({ from, to }) {
    this.box.focus({ preventScroll: true });
    getSelection().setBaseAndExtent(...this.#pointAt(from), ...this.#pointAt(to));
  }

  highlight(name, range) {
    if (range) CSS.highlights.set(name, new Highlight(this.#domRange(range)));
    else CSS.highlights.delete(name);
  }

  isInView(place) {
    const { top, bottom } = this.#rectangle(place), box = this.box.getBoundingClientRect();
    return top >= box.top && bottom <= box.bottom;
  }

  // Only the box scrolls, so that the rest of the page can be used meanwhile.
  reveal(place) {
    this.#layOutNear(this.#rows[place.line].node);
    if (this.isInView(place)) return;
    const box = this.box.getBoundingClientRect();
    this.box.scrollTop += this.#rectangle(place).top - box.top - box.height / 3;
  }

  lineOf(node) {
    return this.#rows.findIndex((row) => row.node.contains(node));
  }

  // The height of any other block may be a guess, and Firefox's cursor would jump over it.
  #layOutNear(node) {
    const blocks = [...this.box.children], at = blocks.findIndex((block) => block.contains(node));
    blocks.forEach((block, index) => block.classList.toggle("near", Math.abs(index - at) <= 1));
  }

  #rectangle(place) {
    const [rectangle] = this.#domRange({ from: place, to: place }).getClientRects();
    return rectangle ?? this.#rows[place.line].node.firstChild.getBoundingClientRect();
  }

  #domRange({ from, to }) {
    const range = new Range();
    range.setStart(...this.#pointAt(from));
    range.setEnd(...this.#pointAt(to));
    return range;
  }

  #rangeOf({ startContainer, startOffset, endContainer, endOffset }) {
    return { from: this.#placeAt(startContainer, startOffset), to: this.#placeAt(endContainer, endOffset) };
  }

  #placeAt(node, offset) {
    if (node === this.box || node.parentNode === this.box) {
      const child = node.childNodes[offset];
      return child ? this.#placeAt(child, 0) : this.#placeAt(node.lastChild, node.lastChild.childNodes.length);
    }
    const line = this.lineOf(node), before = new Range();
    before.setStart(this.#rows[line].node, 0);
    before.setEnd(node, offset);
    return { line, at: before.toString().length };
  }

  #pointAt({ line, at }) {
    const paragraph = this.#rows[line].node.firstChild;
    const texts = document.createTreeWalker(paragraph, NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode()); at -= text.length) {
      if (at <= text.length) return [text, at];
    }
    return [paragraph, 0];
  }
}

function divide(block) {
  const nodes = [...block.children];
  for (let at = nodes.length - BLOCK_LINES; at > 0; at -= BLOCK_LINES) {
    block.after(element("div", { className: "block" }, ...nodes.slice(at, at + BLOCK_LINES)));
  }
}

// The name, the time and the hint are drawn by the style sheet, so the cursor cannot enter them.
function draw(row, line) {
  const doubts = isGap(line) ? [] : doubtsIn(line);
  const shown = JSON.stringify([line.text, doubts.map(({ from, to }) => [from, to])]);
  if (shown !== row.shown) {
    const parts = doubts.flatMap(({ from, to }, index) => [
      line.text.slice(doubts[index - 1]?.to, from),
      element("mark", {}, line.text.slice(from, to)),
    ]);
    parts.push(line.text ? line.text.slice(doubts.at(-1)?.to) : element("br"));
    row.node.replaceChildren(element("div", { dir: "auto" }, ...parts.filter(Boolean)));
  }
  const fillers = line.omitted.map(({ word }) => word).join("").trim();
  const hint = isGap(line) ? `Speech with no words, ${(line.end - line.start).toFixed(1)} s` : fillers && `Left out: ${fillers}`;
  Object.assign(row.node.firstChild.dataset, { time: clock(startOf(line)), hint: line.text ? "" : hint });
  row.node.classList.toggle("gap", Boolean(isGap(line)));
  Object.assign(row, { line, shown });
}

// Null for what plain text cannot take, such as bold, and for dragging, which is seldom meant.
function typedBy({ inputType, data, dataTransfer }) {
  if (["insertParagraph", "insertLineBreak"].includes(inputType)) return "\n";
  if (inputType.startsWith("delete")) return inputType === "deleteByDrag" ? null : "";
  if (!inputType.startsWith("insert") || inputType === "insertFromDrop") return null;
  const text = data ?? dataTransfer?.getData("text/plain");
  return text ? text.replace(/\s*[\r\n\u2028\u2029]\s*/g, "\n").replace(/[^\P{Cc}\n]/gu, " ") : null;
}

// The part of `old` that was replaced, and by what. The cursor is at the end of that.
function difference(old, now, caret) {
  let tail = 0, head = 0;
  while (tail < Math.min(old.length, now.length - caret) && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  while (head < Math.min(old.length, now.length) - tail && old[head] === now[head]) head++;
  return [head, old.length - tail, now.slice(head, now.length - tail)];
}
