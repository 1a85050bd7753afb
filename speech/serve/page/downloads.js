// A button for each format that a transcript can be saved in.
import { render } from "./server.js";
import { element, save, say } from "./view.js";

// `current` gives the transcript with its speakers' names as they now stand.
export function offerDownloads(box, status, stem, formats, current) {
  let kept = null;

  async function files() {
    const transcript = current(), version = JSON.stringify(transcript);
    if (kept?.version !== version) kept = { version, files: await render(transcript, stem) };
    return kept.files;
  }

  async function download(format) {
    const bytes = Uint8Array.from(atob((await files())[format]), (byte) => byte.charCodeAt(0));
    save(new Blob([bytes], { type: "application/octet-stream" }), `${stem}.${format}`);
    if (status.classList.contains("failed")) say(status, "");
  }

  box.replaceChildren(...formats.map((format) => {
    const onclick = () => download(format).catch(({ message }) => say(status, message, true));
    return element("button", { onclick }, format.toUpperCase());
  }));
  // Fetched now, they can still be saved once the server has stopped. A click tries again.
  return files().catch(() => {});
}
