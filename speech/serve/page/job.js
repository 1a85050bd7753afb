// One file's card: its turn, its progress, and then its transcript or what went wrong.
import { Editor } from "./editor.js";
import { post, transcribe } from "./server.js";
import { cardPlace, forget, keep } from "./storage.js";
import { $, clock, element, fromTemplate, growing, save, say, uniqueName } from "./view.js";

let turns = Promise.resolve(); // files go one at a time, so that they leave places for others

export class Job {
  card = fromTemplate("job");
  #part = (selector) => this.card.querySelector(selector);
  #status = this.#part(".status");
  #editor = null;

  // A recording exists nowhere else, so it is kept from the start, and can be saved.
  static begin(file, isRecording) {
    const job = new Job(uniqueName(), { name: file.name, isRecording }, file);
    job.#queue();
    if (isRecording) job.#keepRecording();
    return job;
  }

  static restore(id, { name, isRecording, text, version }, { file, spectrogram } = {}, held = []) {
    const job = new Job(id, { name, isRecording }, file);
    if (text) job.#edit(JSON.parse(text), spectrogram, version, held);
    job.#enter(text ? "done" : "stopped", text ? "" : "It has not been transcribed.");
    return job;
  }

  constructor(id, details, file) {
    Object.assign(this, { id, details, file });
    this.#part("h3").textContent = this.card.ariaLabel = details.name;
    this.#part(".retry").onclick = () => this.#queue();
    this.#part(".save").hidden = !(details.isRecording && file);
    this.#part(".save").onclick = () => {
      save(file, file.name);
      this.card.classList.remove("unsaved");
    };
    this.#part(".remove").onclick = () => this.#remove();
  }

  async #keepRecording() {
    this.card.classList.add("unsaved");
    try {
      await keep("media", this.id, { file: this.file });
      if (!this.#editor) await keep("cards", this.id, { ...this.details, version: 0 });
      this.card.classList.remove("unsaved");
    } catch {
      // It stays unsaved, so leaving is warned of until Save audio has been used.
    }
  }

  #queue() {
    const request = new AbortController(), body = new FormData();
    body.append("speakers", $("speakers").value);
    body.append("file", this.file);
    this.#part(".cancel").onclick = () => {
      request.abort();
      this.#enter("stopped", "Cancelled.");
    };
    this.#part(".preview").replaceChildren();
    this.#part("progress").removeAttribute("value");
    this.#enter("working", "Waiting for its turn…");
    turns = turns.then(() => request.signal.aborted || this.#run(body, request.signal));
  }

  async #run(body, signal) {
    const started = performance.now();
    try {
      // A browser reports a folder, or a file that has since changed, as a fault of the network.
      await this.file.slice(0, 1).arrayBuffer().catch(() => {
        throw new Error("It cannot be read. It may be a folder, or have been moved or changed.");
      });
      signal.throwIfAborted();
      const result = await transcribe(body, signal, (event) => this.#advance(event));
      await this.#finish(result, (performance.now() - started) / 1000);
    } catch (error) {
      if (!signal.aborted) this.#enter("stopped", error.message, true);
    }
  }

  #advance({ event, share, segment, done, total }) {
    const bar = this.#part("progress"), preview = this.#part(".preview");
    if (event === "segment") {
      const line = element("p", { dir: "auto" }, element("time", {}, clock(segment.start)), segment.text);
      return growing(preview, () => preview.append(line));
    }
    if (event === "sent") {
      bar.value = share || 0;
      return say(this.#status, "Sending…");
    }
    if (total) bar.value = done / total;
    else bar.removeAttribute("value");
    say(this.#status, `Transcribing… ${clock(done)}${total ? ` of ${clock(total)}` : ""}`);
  }

  async #finish({ transcript, spectrogram }, tookS) {
    const editor = this.#edit(transcript, spectrogram, 0);
    this.#part(".preview").replaceChildren();
    editor.save();
    editor.downloads.prepare();
    await keep("media", this.id, { file: this.file, spectrogram }).catch(({ message }) =>
      editor.note("keeping", `the recording will not be here after a reload. ${message}`),
    );
    const speed = `${transcript.duration.toFixed(1)} s of audio in ${tookS.toFixed(1)} s.`;
    this.#enter("done", transcript.segments.length ? speed : "No speech was found.");
  }

  #edit(transcript, spectrogram, version, held) {
    const { file, details } = this, place = cardPlace(this.id, details), stem = details.name.replace(/\.[^.]*$/, "");
    const offerRecording = () => (file ? post("page/recordings", file) : Promise.reject(new Error("there is no recording")));
    const editor = new Editor(this.#part(".editor"), { transcript, stem, place, version, held, offerRecording });
    const cannotPlay = (why) => {
      this.#part(".playback").hidden = true;
      editor.note("playing", why);
    };
    editor.player.audio.onerror = () => cannotPlay("this browser cannot play the file; “speech edit” can");
    if (file) editor.player.open(URL.createObjectURL(file), spectrogram);
    else cannotPlay("the browser had no room to keep the recording");
    return (this.#editor = editor);
  }

  #enter(state, message, failed = false) {
    const focused = this.card.querySelector("button:focus");
    this.card.classList.toggle("working", state === "working");
    this.#part(".cancel").hidden = this.#part("progress").hidden = state !== "working";
    this.#part(".retry").hidden = state !== "stopped";
    this.#part(".remove").hidden = state === "working";
    if (focused?.hidden) this.#part({ working: ".cancel", stopped: ".retry", done: "h3" }[state]).focus();
    say(this.#status, message, failed);
  }

  async #remove() {
    const isWork = this.#editor || this.details.isRecording;
    if (isWork && !confirm(`Remove ${this.details.name} and its transcript from this browser?`)) return;
    this.#editor?.saver.stop();
    URL.revokeObjectURL(this.#editor?.player.audio.src);
    await forget(this.id).catch(() => {}); // then nothing was kept
    (this.card.nextElementSibling?.querySelector("h3") ?? $("choose")).focus();
    this.card.remove();
  }
}
