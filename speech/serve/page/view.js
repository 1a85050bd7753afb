// Showing a transcript. Words and names are only ever set as text.

export const $ = (id) => document.getElementById(id);
const COLOURS = [[0, 0, 4], [81, 18, 124], [183, 55, 121], [252, 137, 97], [252, 253, 191]];
const player = $("player");
let duration = 0, words = [], addresses = [], playing = null;

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function say(id, message, failed = false) {
  $(id).textContent = message;
  $(id).classList.toggle("failed", failed);
}

export function clock(seconds) {
  const rest = String(Math.floor(seconds % 60)).padStart(2, "0");
  return element("time", {}, `${Math.floor(seconds / 60)}:${rest}`);
}

export function showResult(file, result) {
  addresses.splice(0).forEach(URL.revokeObjectURL);
  duration = result.duration;
  words = [];
  $("name").textContent = file.name;
  player.src = address(file);
  $("cursor").style.left = 0;
  const stem = file.name.replace(/\.[^.]*$/, "");
  $("downloads").replaceChildren(...Object.entries(result.files).map(([kind, text]) => {
    const href = address(new Blob([text], { type: "application/octet-stream" }));
    return element("a", { href, download: `${stem}.${kind}` }, kind.toUpperCase());
  }));
  $("transcript").replaceChildren(...result.segments.map(
    (segment) => element("p", { dir: "auto" }, clock(segment.start), ...segment.words.flatMap(wordNodes)),
  ));
  draw(result.spectrogram);
  $("result").hidden = false;
}

function address(blob) {
  addresses.push(URL.createObjectURL(blob));
  return addresses.at(-1);
}

function wordNodes({ word, start, end }, index) {
  const node = element("span", { role: "button", tabIndex: index ? -1 : 0 }, word.trim());
  node.onclick = () => playFrom(start);
  node.onkeydown = ({ key }) => key === "Enter" && playFrom(start);
  words.push({ node, start, end });
  return [word.startsWith(" ") ? " " : "", node];
}

function playFrom(seconds) {
  player.currentTime = seconds;
  player.play().catch(({ name }) => {
    if (name === "NotSupportedError") say("status", "This browser cannot play the file.", true);
  });
}

function draw({ bands, shades }) {
  const levels = atob(shades), canvas = $("spectrogram");
  Object.assign(canvas, { width: levels.length / bands, height: bands });
  const image = new ImageData(canvas.width, bands);
  for (let index = 0; index < levels.length; index++) {
    const place = (levels.charCodeAt(index) / 256) * (COLOURS.length - 1);
    const [low, high] = COLOURS.slice(Math.floor(place));
    const pixel = (bands - 1 - (index % bands)) * canvas.width + Math.floor(index / bands);
    image.data.set([...low.map((part, i) => part + (high[i] - part) * (place % 1)), 255], 4 * pixel);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function follow() {
  const now = player.currentTime + 0.001; // a seek may land just short
  $("cursor").style.left = `${(100 * now) / duration}%`;
  playing?.classList.remove("playing");
  playing = words.find(({ start, end }) => start <= now && now < end)?.node;
  playing?.classList.add("playing");
}

player.onseeked = follow;
player.onplay = function everyFrame() {
  follow();
  if (!player.paused) requestAnimationFrame(everyFrame);
};
$("picture").onclick = ({ clientX, currentTarget }) => {
  const { left, width } = currentTarget.getBoundingClientRect();
  playFrom((duration * (clientX - left)) / width);
};
