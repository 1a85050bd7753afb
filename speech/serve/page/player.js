// Playing the recording, with its picture and the word that is being said.
import { rangeIn } from "./draft.js";
import { draw } from "./spectrogram.js";
import { offsets } from "./words.js";

const SKIP_S = 3;
const REST_MS = 3000; // after a key, in which the text stays where the user is working

export class Player {
  #stopAt = Infinity;
  #word = null;
  #place = null;
  #keyAt = -Infinity;

  // `lines` gives the lines as they now stand.
  constructor(root, sheet, lines, duration) {
    const part = (selector) => root.querySelector(selector), audio = part("audio");
    Object.assign(this, { audio, sheet, lines, duration, picture: part(".picture"), speed: part(".speed") });
    const everyFrame = () => {
      this.#follow();
      if (!audio.paused) requestAnimationFrame(everyFrame);
    };
    audio.onplay = () => {
      document.querySelectorAll("audio").forEach((other) => other === audio || other.pause());
      everyFrame();
    };
    audio.onpause = () => audio.paused && (this.#stopAt = Infinity);
    audio.onseeked = () => this.#follow(true);
    this.speed.onchange = () => (audio.playbackRate = Number(this.speed.value));
    this.picture.onclick = ({ clientX }) => {
      const { left, width } = this.picture.getBoundingClientRect();
      this.play((duration * (clientX - left)) / width);
    };
    root.addEventListener("keydown", ({ key }) => {
      this.#keyAt = /^(F\d|Escape)/.test(key) ? this.#keyAt : performance.now();
    });
  }

  open(source, spectrogram) {
    this.audio.src = source;
    this.audio.hidden = false;
    this.picture.hidden = !spectrogram;
    if (spectrogram) draw(this.picture.querySelector("canvas"), spectrogram);
  }

  seek(seconds) {
    this.#stopAt = Infinity;
    this.audio.currentTime = Math.max(0, seconds);
  }

  play(from = null, until = Infinity) {
    if (from !== null) this.seek(from);
    this.#stopAt = until;
    this.audio.play().catch(() => {}); // a pause interrupted it, or the element reports the fault
  }

  toggle() {
    if (this.audio.paused) this.play();
    else this.audio.pause();
  }

  skip(direction) {
    this.seek(this.audio.currentTime + direction * SKIP_S);
  }

  changeSpeed(steps) {
    this.speed.selectedIndex = Math.max(0, Math.min(this.speed.length - 1, this.speed.selectedIndex + steps));
    this.speed.onchange();
  }

  // The lines have changed.
  refresh() {
    if (this.#word) this.#mark();
  }

  #follow(hasJumped = false) {
    const { audio, sheet } = this, word = this.#word, place = this.#place;
    if (audio.currentTime >= this.#stopAt) audio.pause();
    if (!this.picture.hidden) this.picture.lastElementChild.style.left = `${(100 * audio.currentTime) / this.duration}%`;
    if (!hasJumped && word?.start <= audio.currentTime && audio.currentTime < word.end) return;
    this.#mark();
    if (!this.#place || this.#stopAt < Infinity || performance.now() - this.#keyAt < REST_MS) return;
    // Someone who has scrolled away is reading something else.
    if (hasJumped || (word !== this.#word && (!place || sheet.isInView(place)))) sheet.reveal(this.#place);
  }

  // The last word to have begun.
  #mark() {
    const now = this.audio.currentTime + 0.001, lines = this.lines(); // a seek may land just short
    const index = lines.findLastIndex(({ words }) => words[0]?.start <= now), line = lines[index];
    const number = line?.words.findLastIndex(({ start }) => start <= now);
    const range = line && rangeIn(index, ...offsets(line)[number]);
    [this.#word, this.#place] = [line?.words[number], range?.from];
    this.sheet.highlight("playing", range);
  }
}
