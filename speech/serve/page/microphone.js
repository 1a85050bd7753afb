// The microphone as 16-bit samples, and those as a WAV file.

export async function openMicrophone(onBlock) {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers allow the microphone only on localhost or over HTTPS.");
  }
  const stream = await navigator.mediaDevices.getUserMedia({
    audio: { echoCancellation: false, noiseSuppression: false },
  });
  const context = new AudioContext();
  await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
  const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
  const node = new AudioWorkletNode(context, "capture", mono);
  node.port.onmessage = ({ data }) => onBlock(data);
  context.createMediaStreamSource(stream).connect(node);
  return {
    rate: context.sampleRate,
    close() {
      node.port.onmessage = null;
      stream.getTracks().forEach((track) => track.stop());
      context.close();
    },
  };
}

export function wavFile(blocks, rate) {
  const size = blocks.reduce((sum, block) => sum + block.byteLength, 0);
  const format = [new Uint16Array([1, 1]), new Uint32Array([rate, 2 * rate]), new Uint16Array([2, 16])];
  const header = [
    "RIFF", new Uint32Array([36 + size]), "WAVE",
    "fmt ", new Uint32Array([16]), ...format,
    "data", new Uint32Array([size]),
  ];
  return new File([...header, ...blocks], "recording.wav", { type: "audio/wav" });
}

export function levelDb(block) {
  const power = block.reduce((sum, sample) => sum + (sample / 32768) ** 2, 0) / block.length;
  return 10 * Math.log10(power + 1e-9);
}
