// What is done with the microphone as it is spoken into: captions, and wake phrases.
import { Captions } from "./captions.js";
import { stream } from "./server.js";
import { $, clock, element, say, warn } from "./view.js";

// Stopping the microphone leaves the socket open for the last words.
async function send(microphone, path, opening, status, onEvent) {
  say(status, "Getting ready…");
  const socket = stream(path, { ...opening, rate: microphone.rate }, onEvent);
  microphone.onBlock = socket.send;
  const byServer = await Promise.race([microphone.stopped.then(() => false), socket.ended]);
  say(status, "Finishing…");
  socket.finish();
  const last = await socket.ended;
  say(status, byServer ? "The server has stopped." : "", Boolean(byServer));
  return last;
}

// Each session has a card of its own, so that starting again loses nothing.
export async function caption(microphone) {
  const status = $("caption-status"), captions = Captions.begin();
  $("live").classList.add("working");
  try {
    const { transcript } = await send(microphone, "page/captions", {}, status, (event) => {
      if (event.event !== "ready") return captions.add(event);
      $("sessions").prepend(captions.card);
      captions.card.scrollIntoView({ block: "nearest" });
      say(status, "Listening. Words in grey may still change.");
    });
    captions.complete(transcript);
    if (!transcript.segments.length) say(status, "No speech was heard.");
  } finally {
    $("live").classList.remove("working");
    captions.end();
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
    $("events").append(element("li", { className: event.event }, time, event.phrase ?? event.text ?? "No command was heard."));
  });
}
