// The card of one session of live captions. Its final words are kept as they come.
import { offerDownloads } from "./downloads.js";
import { Saver } from "./saving.js";
import { cardPlace, forget } from "./storage.js";
import { $, element, fromTemplate, growing, say, uniqueName } from "./view.js";

export class Captions {
  card = fromTemplate("session");
  #part = (selector) => this.card.querySelector(selector);
  #box = this.#part(".captions");
  #tentative = element("span", { className: "tentative", ariaHidden: "true" });
  #transcript = { segments: [] };
  #sentence = null; // the segment that is still growing

  static begin() {
    const captions = new Captions(uniqueName(), new Date().toLocaleString([], { dateStyle: "medium", timeStyle: "short" }), 0);
    captions.#newLine();
    return captions;
  }

  static restore(id, { name, text, version }) {
    const captions = new Captions(id, name, version);
    captions.#transcript = JSON.parse(text);
    captions.#box.append(...captions.#transcript.segments.map((it) => element("p", { dir: "auto" }, it.text)));
    captions.#offer();
    return captions;
  }

  constructor(id, name, version) {
    this.#part("h3").textContent = name;
    this.saver = new Saver(cardPlace(id, { kind: "captions", name }), version, (isSaved, error) => {
      this.card.classList.toggle("unsaved", !isSaved);
      say(this.#part(".status"), error ? `Not saved: ${error.message}` : "", true);
    });
    this.#part(".remove").onclick = async () => {
      if (!confirm("Remove these captions from this browser?")) return;
      this.saver.stop();
      await forget(id).catch(() => {}); // then nothing was kept
      $("caption").focus();
      this.card.remove();
    };
  }

  add({ event, text, start, end, words, endsSentence }) {
    growing(this.#box, () => {
      this.#tentative.textContent = event === "partial" ? text : "";
      if (event === "final") this.#tentative.before(text);
      if (endsSentence) this.#newLine();
    });
    if (words?.length) {
      if (!this.#sentence) this.#transcript.segments.push((this.#sentence = { start, text: "", words: [] }));
      Object.assign(this.#sentence, { end, text: this.#sentence.text + text, words: [...this.#sentence.words, ...words] });
      this.#save();
    }
    if (endsSentence) this.#sentence = null;
  }

  // The server's own transcript also has the language and the duration.
  complete(transcript) {
    this.#transcript = transcript;
    if (transcript.segments.length) this.#save();
  }

  end() {
    this.#tentative.remove();
    if (this.#transcript.segments.length) this.#offer().prepare();
    else this.card.remove();
  }

  #newLine() {
    this.#box.append(element("p", { dir: "auto" }, this.#tentative));
  }

  #save() {
    this.saver.save(() => JSON.stringify(this.#transcript));
  }

  #offer() {
    this.#part(".remove").hidden = false;
    return offerDownloads(this.#part(".downloads"), this.#part(".status"), "captions", () => JSON.stringify(this.#transcript));
  }
}
