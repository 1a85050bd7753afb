// A transcript's words, which play when chosen and follow the player, and its speakers' names.
import { clock, element, growing } from "./view.js";

const HUES = [350, 250, 150, 60, 300, 200];

export class TranscriptView {
  #words = [];
  #speakers = new Map(); // by the server's label: the input for the name, and where it is shown
  #lastSpeaker = null;
  #playing = null;
  #tabStop = null;

  constructor(box, names, play) {
    Object.assign(this, { box, names });
    const playWord = (node) => {
      this.#focus(node);
      play(this.#words.find((word) => word.node === node).start);
    };
    box.onclick = ({ target }) => {
      if (target.role === "button" && getSelection().isCollapsed) playWord(target);
    };
    box.onkeydown = (event) => {
      const { target, key } = event;
      if (target.role !== "button" || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
      const next = this.#wordAfter(target, key);
      if (next) this.#focus(next);
      else if (key === "Enter" || key === " ") playWord(target);
      else return;
      event.preventDefault();
    };
  }

  clear() {
    this.box.replaceChildren();
    this.names.replaceChildren();
    this.#words = [];
    this.#speakers.clear();
    this.#lastSpeaker = this.#playing = this.#tabStop = null;
  }

  // Shows a segment while the rest is still to come.
  append(segment) {
    growing(this.box, () => this.#add(segment));
  }

  show(segments) {
    this.clear();
    segments.forEach((segment) => this.#add(segment));
    this.names.append(...[...this.#speakers.values()].map(({ input }) => input));
    this.box.scrollTop = 0;
  }

  // The whole transcript is one stop for Tab, and the arrow keys move within it.
  setPlayable(playable) {
    for (const { node } of this.#words) {
      node.role = playable ? "button" : null;
      if (playable) node.tabIndex = -1;
      else node.removeAttribute("tabindex");
    }
    this.#tabStop = playable ? this.#words[0]?.node : null;
    if (this.#tabStop) this.#tabStop.tabIndex = 0;
    this.box.tabIndex = playable || !this.#words.length ? -1 : 0;
  }

  nameOf(label) {
    return this.#speakers.get(label)?.input.value.trim() || label;
  }

  follow(seconds) {
    const node = this.#words.find(({ start, end }) => start <= seconds && seconds < end)?.node;
    if (node === this.#playing) return;
    this.#playing?.classList.remove("playing");
    this.#playing = node;
    if (!node) return;
    node.classList.add("playing");
    // Only the box scrolls, so that the rest of the page can be used meanwhile.
    const word = node.getBoundingClientRect(), box = this.box.getBoundingClientRect();
    if (word.top < box.top || word.bottom > box.bottom) {
      this.box.scrollTop += word.top - box.top - box.height / 4;
    }
  }

  #add({ words, speaker }) {
    if (speaker && speaker !== this.#lastSpeaker) this.box.append(this.#heading(speaker));
    this.#lastSpeaker = speaker;
    const nodes = words.flatMap(({ word, start, end }) => {
      const node = element("span", {}, word.trim());
      this.#words.push({ node, start, end });
      return [word.startsWith(" ") ? " " : "", node];
    });
    this.box.append(element("p", { dir: "auto" }, element("time", {}, clock(words[0].start)), ...nodes.slice(1)));
  }

  #heading(label) {
    if (!this.#speakers.has(label)) {
      const input = element("input", { value: label, placeholder: label, maxLength: 100 });
      const shown = [], hue = HUES[this.#speakers.size % HUES.length];
      input.ariaLabel = `Name of ${label}`;
      input.oninput = () => shown.forEach((node) => (node.textContent = this.nameOf(label)));
      input.style.setProperty("--hue", hue);
      this.#speakers.set(label, { input, shown, hue });
    }
    const { shown, hue } = this.#speakers.get(label);
    const heading = element("b", { className: "speaker", dir: "auto" }, label);
    heading.style.setProperty("--hue", hue);
    shown.push(heading);
    return heading;
  }

  #wordAfter(node, key) {
    const nodes = this.#words.map((word) => word.node), at = nodes.indexOf(node);
    const lines = [...this.box.querySelectorAll("p")], line = lines.indexOf(node.parentNode);
    const forward = node.matches(":dir(rtl)") ? -1 : 1;
    return {
      ArrowRight: nodes[at + forward],
      ArrowLeft: nodes[at - forward],
      ArrowDown: lines[line + 1]?.querySelector("span"),
      ArrowUp: lines[line - 1]?.querySelector("span"),
      Home: nodes[0],
      End: nodes.at(-1),
    }[key];
  }

  #focus(node) {
    this.#tabStop.tabIndex = -1;
    this.#tabStop = node;
    node.tabIndex = 0;
    node.focus();
  }
}
