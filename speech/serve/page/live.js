// What is done with the microphone as it is spoken into: captions, and wake phrases.
import { offerDownloads } from "./downloads.js";
import { stream } from "./server.js";
import { $, clock, element, fromTemplate, growing, say, warn } from "./view.js";

// Stopping the microphone leaves the socket open for the last words.
async function send(microphone, path, opening, status, onEvent) {
  say(status, "Getting ready…");
  const socket = stream(path, { ...opening, rate: microphone.rate }, onEvent);
  microphone.onBlock = socket.send;
  await Promise.race([microphone.stopped, socket.ended]);
  say(status, "Finishing…");
  socket.finish();
  const last = await socket.ended;
  say(status, "");
  return last;
}

// Each session has a box of its own, so that starting again loses nothing.
export async function caption(microphone) {
  const status = $("caption-status"), card = fromTemplate("session");
  const [box, downloads] = card.children;
  const tentative = element("span", { className: "tentative", ariaHidden: "true" });
  const newLine = () => box.append(element("p", { dir: "auto" }, tentative));
  const { transcript, formats } = await send(microphone, "page/captions", {}, status, (event) => {
    if (event.event === "ready") {
      $("sessions").prepend(card);
      newLine();
      card.scrollIntoView({ block: "nearest" });
      return say(status, "Listening. Words in grey may still change.");
    }
    growing(box, () => {
      tentative.textContent = event.event === "partial" ? event.text : "";
      if (event.event === "final") tentative.before(event.text);
      if (event.endsSentence) newLine();
    });
  });
  tentative.remove();
  if (transcript.segments.length) {
    offerDownloads(downloads, status, "captions", formats, () => transcript);
  } else {
    card.remove();
    say(status, "No speech was heard.");
  }
}

export async function listen(microphone) {
  const phrase = $("phrase").value, status = $("wake-status");
  $("events").replaceChildren();
  warn($("wake-warning"), []);
  await send(microphone, "page/wake", { phrase }, status, (event) => {
    if (event.event === "ready") {
      warn($("wake-warning"), event.warning ? [event.warning] : []);
      return say(status, `Say “${phrase}” (${event.phones}), then a command.`);
    }
    const time = element("time", {}, clock(event.time ?? event.end));
    $("events").append(element("li", { className: event.event }, time, event.phrase ?? event.text));
  });
}
