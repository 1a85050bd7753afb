// What the controls do.
import { Captions } from "./captions.js";
import { Job } from "./job.js";
import { caption, listen } from "./live.js";
import { microphoneSwitch, wavFile } from "./microphone.js";
import { saveHeld } from "./saving.js";
import { askForKeyIfNeeded } from "./server.js";
import { allCards, cardPlace, read } from "./storage.js";
import { $, say } from "./view.js";

let recordings = 0;

function add(files, isRecording = false) {
  $("jobs").prepend(...[...files].map((file) => Job.begin(file, isRecording).card));
}

// The newest first, below any that have been added meanwhile.
async function restore() {
  for (const id of (await allCards()).reverse()) {
    const held = await saveHeld(cardPlace(id)), kept = await read("cards", id);
    if (!kept) continue; // another tab has just removed it
    if (kept.kind === "captions") $("sessions").append(Captions.restore(id, kept).card);
    else $("jobs").append(Job.restore(id, kept, await read("media", id), held).card);
    recordings = Math.max(recordings, kept.name.match(/^recording-(\d+)\.wav$/)?.[1] ?? 0);
  }
}

async function record(microphone) {
  const blocks = [];
  microphone.onBlock = (block) => blocks.push(block);
  say($("record-status"), "Recording…");
  $("drop").classList.add("unsaved");
  await microphone.stopped;
  $("drop").classList.remove("unsaved");
  say($("record-status"), "");
  add([wavFile(`recording-${++recordings}.wav`, blocks, microphone.rate)], true);
}

const switchListening = microphoneSwitch($("listen"), $("wake-status"), listen);
$("record").onclick = microphoneSwitch($("record"), $("record-status"), record);
$("caption").onclick = microphoneSwitch($("caption"), $("caption-status"), caption);
$("wake").onsubmit = (event) => {
  event.preventDefault();
  switchListening();
};
$("choose").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  add(target.files);
  target.value = "";
};
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("drop").classList.toggle("over", event.type === "dragover");
  if (event.type === "drop") add(event.dataTransfer.files);
};
askForKeyIfNeeded();
restore().catch(({ message }) => say($("kept"), `This browser keeps nothing for the page: ${message}`, true));
