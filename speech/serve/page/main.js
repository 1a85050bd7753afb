// What the controls do.
import { levelDb, openMicrophone, wavFile } from "./microphone.js";
import { $, clock, element, say, showResult } from "./view.js";

let request = null, stopRecording = null, stopListening = null;

async function transcribe(file) {
  request?.abort();
  const { signal } = (request = new AbortController());
  const body = new FormData(), started = performance.now();
  body.append("file", file);
  say("status", `Transcribing ${file.name}…`);
  try {
    const headers = $("key").value ? { Authorization: `Bearer ${$("key").value}` } : {};
    const response = await fetch("page/transcribe", { method: "POST", body, headers, signal });
    const result = await response.json();
    if (!response.ok) throw new Error(result.error.message);
    showResult(file, result);
    const took = ((performance.now() - started) / 1000).toFixed(1);
    const summary = result.segments.length
      ? `${result.duration.toFixed(1)} s of audio in ${took} s. Click a word to play from it.`
      : "No speech was found.";
    say("status", [summary, ...result.warnings].join(" "));
  } catch (error) {
    if (signal.aborted) return;
    say("status", `${file.name}: ${error.message}`, true);
  }
}

async function record() {
  const blocks = [], microphone = await openMicrophone((block) => blocks.push(block));
  say("status", "Recording…");
  $("record").textContent = "Stop";
  stopRecording = () => {
    microphone.close();
    stopRecording = null;
    $("record").textContent = "Record";
    transcribe(wavFile(blocks, microphone.rate));
  };
}

async function listen() {
  let socket = null, ready = false;
  const phrase = $("phrase").value;
  const microphone = await openMicrophone((block) => {
    $("level").value = levelDb(block);
    if (ready) socket.send(block);
  });
  stopListening = (message = "", failed = false) => {
    socket.onclose = socket.onmessage = stopListening = null;
    microphone.close();
    socket.close();
    $("listen").textContent = "Listen";
    $("level").value = -60;
    say("wake-status", message, failed);
  };
  $("listen").textContent = "Stop";
  $("events").replaceChildren();
  say("wake-status", "Getting ready…");
  socket = new WebSocket(new URL("page/wake", location).href.replace("http", "ws"));
  socket.onopen = () => socket.send(JSON.stringify({ phrase, rate: microphone.rate, key: $("key").value }));
  socket.onclose = () => stopListening("The connection to the server was lost.", true);
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.event === "error") return stopListening(event.message, true);
    if (event.event === "ready") {
      ready = true;
      return say("wake-status", `Say “${phrase}” (${event.phones}), then a command. ${event.warning ?? ""}`);
    }
    const parts = [clock(event.time ?? event.end), event.phrase ?? event.text];
    $("events").append(element("li", { className: event.event }, ...parts));
  };
}

// The button is off while the browser asks for the microphone, so that it is opened only once.
async function start(button, status, action) {
  $(button).disabled = true;
  await action().catch(({ message }) => say(status, `The microphone: ${message}`, true));
  $(button).disabled = false;
}

$("record").onclick = () => (stopRecording ? stopRecording() : start("record", "status", record));
$("wake").onsubmit = (event) => {
  event.preventDefault();
  stopListening ? stopListening() : start("listen", "wake-status", listen);
};
$("choose").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  if (target.files.length) transcribe(target.files[0]);
  target.value = "";
};
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("drop").classList.toggle("over", event.type === "dragover");
  if (event.type === "drop") transcribe(event.dataTransfer.files[0]);
};
fetch("v1/models").then(({ status }) => ($("key-row").hidden = status !== 401));
