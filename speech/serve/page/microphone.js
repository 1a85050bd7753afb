// The microphone as 16-bit samples, the buttons that switch it on, and samples as a WAV file.
import { UNREACHABLE } from "./server.js";
import { say } from "./view.js";

// Returns what a press of `button` does. `use` is given the microphone, whose `onBlock` it sets and
// whose `stopped` it awaits. The button is never disabled, since that would take its focus away.
export function microphoneSwitch(button, status, use) {
  const label = button.textContent, meter = button.parentNode.querySelector("meter");
  let microphone = null, busy = false;
  return async () => {
    if (busy) return microphone?.stop();
    busy = true;
    try {
      microphone = await openMicrophone(meter);
      button.textContent = "Stop";
      await use(microphone);
    } catch ({ message }) {
      say(status, message, true);
    }
    microphone?.stop();
    button.textContent = label;
    microphone = null;
    busy = false;
  };
}

async function openMicrophone(meter) {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers allow the microphone only on localhost or over HTTPS.");
  }
  const context = new AudioContext();
  const fail = (message) => {
    context.close();
    throw new Error(message);
  };
  await context.audioWorklet.addModule(new URL("capture.js", import.meta.url)).catch(() => fail(UNREACHABLE));
  const stream = await navigator.mediaDevices
    .getUserMedia({ audio: { echoCancellation: false, noiseSuppression: false } })
    .catch(({ message }) => fail(`The microphone cannot be used: ${message}`));
  const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
  const node = new AudioWorkletNode(context, "capture", mono);
  const { promise: stopped, resolve: stop } = Promise.withResolvers();
  const microphone = { rate: context.sampleRate, onBlock() {}, stop, stopped };
  node.port.onmessage = ({ data }) => {
    meter.value = levelDb(data);
    microphone.onBlock(data);
  };
  stream.getTracks().forEach((track) => (track.onended = stop)); // as when it is unplugged
  stopped.then(() => {
    node.port.onmessage = null;
    stream.getTracks().forEach((track) => track.stop());
    context.close();
    meter.hidden = true;
  });
  context.createMediaStreamSource(stream).connect(node);
  meter.hidden = false;
  return microphone;
}

export function wavFile(name, blocks, rate) {
  const size = blocks.reduce((sum, block) => sum + block.byteLength, 0);
  const format = [new Uint16Array([1, 1]), new Uint32Array([rate, 2 * rate]), new Uint16Array([2, 16])];
  const header = [
    "RIFF", new Uint32Array([36 + size]), "WAVE",
    "fmt ", new Uint32Array([16]), ...format,
    "data", new Uint32Array([size]),
  ];
  return new File([...header, ...blocks], name, { type: "audio/wav" });
}

function levelDb(block) {
  const power = block.reduce((sum, sample) => sum + (sample / 32768) ** 2, 0) / block.length;
  return 10 * Math.log10(power + 1e-9);
}
