// A button for each format that a transcript can be saved in.
import { post } from "./server.js";
import { element, save, say } from "./view.js";

const FORMATS = ["txt", "md", "docx", "srt", "vtt", "ass", "tsv", "json", "rttm"];

const saveAs = (content, name) => save(new Blob([content], { type: "application/octet-stream" }), name);

// `current` gives the transcript's JSON as it now stands.
export function offerDownloads(box, status, stem, current) {
  let kept = {};

  async function files(formats) {
    const text = current();
    if (kept.text !== text) kept = { text, files: {} };
    const { files } = kept, wanted = formats.filter((format) => !(format in files));
    if (!wanted.length) return files;
    const query = new URLSearchParams([["name", stem], ...wanted.map((format) => ["format", format])]);
    return Object.assign(files, await post(`page/files?${query}`, text));
  }

  async function download(format) {
    const name = `${stem}.${format}`;
    try {
      saveAs(Uint8Array.from(atob((await files([format]))[format]), (byte) => byte.charCodeAt(0)), name);
      if (!box.closest(".unsaved")) say(status, "");
    } catch ({ message }) {
      if (format === "json") saveAs(current(), name); // which needs no server, so no work is trapped here
      else say(status, message, true);
    }
  }

  const buttons = FORMATS.map((format) => element("button", { onclick: () => download(format) }, format.toUpperCase()));
  const rttm = Object.assign(buttons.at(-1), { hidden: true });
  box.replaceChildren(...buttons);
  return {
    withSpeakers: (hasSome) => (rttm.hidden = !hasSome),
    // Fetched now, they can still be saved once the server has stopped. A click tries again.
    prepare: () => files(FORMATS.filter((_, index) => !buttons[index].hidden)).catch(() => {}),
  };
}

// Versions that an earlier page could not save, and that would now replace someone's changes.
export function offerHeld(box, stem, held) {
  box.replaceChildren(...held.map(({ text, discard }) => {
    const row = element("p", { className: "warning actions", role: "status" }, "An earlier tab had changes that could not be saved.");
    const remove = () => {
      discard();
      row.remove();
    };
    row.append(
      element("button", { onclick: () => saveAs(text, `${stem}-unsaved.json`) }, "Download its version"),
      element("button", { onclick: remove }, "Discard it"),
    );
    return row;
  }));
}
