// One file's card: its turn, its progress, and then its transcript or what went wrong.
import { offerDownloads } from "./downloads.js";
import { transcribe } from "./server.js";
import { draw } from "./spectrogram.js";
import { TranscriptView } from "./transcript.js";
import { $, clock, fromTemplate, save, say, warn } from "./view.js";

let turns = Promise.resolve(); // files go one at a time, so that they leave places for others

export class Job {
  card = fromTemplate("job");
  #part = (selector) => this.card.querySelector(selector);
  #player = this.#part("audio");
  #status = this.#part(".status");
  #view = new TranscriptView(this.#part(".transcript"), this.#part(".names"), (at) => this.#play(at));
  #result = null;

  // A recording exists nowhere else, so it can be saved.
  constructor(file, isRecording = false) {
    this.file = file;
    this.#part("h3").textContent = this.card.ariaLabel = file.name;
    this.#part(".retry").onclick = () => this.#queue();
    this.#part(".save").hidden = !isRecording;
    this.#part(".save").onclick = () => {
      save(file, file.name);
      this.card.classList.remove("unsaved");
    };
    this.card.classList.toggle("unsaved", isRecording);
    this.#part(".remove").onclick = () => this.#remove();
    this.#connectPlayer();
    this.#queue();
  }

  #queue() {
    const request = new AbortController(), body = new FormData();
    body.append("speakers", $("speakers").value);
    body.append("file", this.file);
    this.#part(".cancel").onclick = () => {
      request.abort();
      this.#enter("stopped", "Cancelled.");
    };
    this.#view.clear();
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
      this.#result = await transcribe(body, signal, (event) => this.#advance(event));
      await this.#finish((performance.now() - started) / 1000);
    } catch (error) {
      if (!signal.aborted) this.#enter("stopped", error.message, true);
    }
  }

  #advance({ event, share, segment, done, total }) {
    const bar = this.#part("progress");
    if (event === "segment") return this.#view.append(segment);
    if (event === "sent") {
      bar.value = share || 0;
      return say(this.#status, "Sending…");
    }
    if (total) bar.value = done / total;
    else bar.removeAttribute("value");
    say(this.#status, `Transcribing… ${clock(done)}${total ? ` of ${clock(total)}` : ""}`);
  }

  async #finish(tookS) {
    const { transcript, spectrogram, formats } = this.#result;
    this.#view.show(transcript.segments);
    draw(this.#part("canvas"), spectrogram);
    this.#part(".picture").hidden = false;
    this.#offerPlaying();
    if (!transcript.segments.length) return this.#enter("done", "No speech was found.");
    this.card.classList.remove("unsaved");
    const hint = this.#player.error ? "" : " Click a word to play from it.";
    this.#enter("done", `${transcript.duration.toFixed(1)} s of audio in ${tookS.toFixed(1)} s.${hint}`);
    const named = (spans) => spans.map((span) => ({ ...span, speaker: this.#view.nameOf(span.speaker) }));
    const current = () => ({ ...transcript, segments: named(transcript.segments), turns: named(transcript.turns) });
    const stem = this.file.name.replace(/\.[^.]*$/, "");
    await offerDownloads(this.#part(".downloads"), this.#status, stem, formats, current);
  }

  #enter(state, message, failed = false) {
    const focused = this.card.querySelector("button:focus");
    this.#part(".cancel").hidden = this.#part("progress").hidden = state !== "working";
    this.#part(".retry").hidden = state !== "stopped";
    this.#part(".remove").hidden = state === "working";
    if (focused?.hidden) this.#part({ working: ".cancel", stopped: ".retry", done: "h3" }[state]).focus();
    say(this.#status, message, failed);
  }

  #remove() {
    if (this.card.classList.contains("unsaved") && !confirm("Discard this recording?")) return;
    URL.revokeObjectURL(this.#player.src);
    (this.card.nextElementSibling?.querySelector("h3") ?? $("choose")).focus();
    this.card.remove();
  }

  #connectPlayer() {
    const player = this.#player;
    const follow = () => {
      const now = player.currentTime + 0.001; // a seek may land just short
      this.#part(".cursor").style.left = `${(100 * now) / this.#result.transcript.duration}%`;
      this.#view.follow(now);
    };
    const everyFrame = () => {
      follow();
      if (!player.paused) requestAnimationFrame(everyFrame);
    };
    player.onseeked = follow;
    player.onplay = () => {
      document.querySelectorAll("audio").forEach((other) => other === player || other.pause());
      this.#view.box.scrollIntoView({ block: "nearest" });
      everyFrame();
    };
    player.onerror = () => this.#result && this.#offerPlaying();
    player.src = URL.createObjectURL(this.file);
    this.#part(".picture").onclick = ({ clientX, currentTarget }) => {
      const { left, width } = currentTarget.getBoundingClientRect();
      this.#play((this.#result.transcript.duration * (clientX - left)) / width);
    };
  }

  #offerPlaying() {
    const playable = !this.#player.error, { warnings } = this.#result.transcript;
    this.#player.hidden = !playable;
    this.card.classList.toggle("playable", playable);
    this.#view.setPlayable(playable);
    warn(this.#part(".warning"), playable ? warnings : [...warnings, "this browser cannot play the file"]);
  }

  #play(seconds) {
    if (this.#player.error) return;
    this.#player.currentTime = seconds;
    this.#player.play().catch(() => {}); // a pause interrupted it, or `onerror` has the fault
  }
}
