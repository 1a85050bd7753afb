// What the controls do.
import { Job } from "./job.js";
import { caption, listen } from "./live.js";
import { microphoneSwitch, wavFile } from "./microphone.js";
import { askForKeyIfNeeded } from "./server.js";
import { $, say } from "./view.js";

let recordings = 0;

function add(files, isRecording = false) {
  $("jobs").prepend(...[...files].map((file) => new Job(file, isRecording).card));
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
window.onbeforeunload = (event) => {
  if (document.querySelector(".unsaved")) event.preventDefault();
};
askForKeyIfNeeded();
