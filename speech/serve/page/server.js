// Talking to the server.
import { $ } from "./view.js";

const COMMAND = $("editor") ? "speech edit" : "speech serve";
export const UNREACHABLE = `The server cannot be reached. Check that “${COMMAND}” is still running.`;
const LOST = "The connection to the server was lost. Check that “speech serve” is still running.";

// Keys are ASCII. Escaping the rest lets a wrong one travel in a header, and be refused.
const key = () => $("key").value.trim().replace(/[^ -~]/g, " ?");

function refusal(status, body) {
  if (status === 401) $("key-row")?.removeAttribute("hidden");
  let message = `The server answered with status ${status}.`;
  try {
    message = JSON.parse(body).error.message;
  } catch {
    // A proxy has answered.
  }
  return Object.assign(new Error(message), { status });
}

async function ask(path, request) {
  const response = await fetch(path, { ...request, headers: { Authorization: `Bearer ${key()}` } }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (!response.ok) throw refusal(response.status, await response.text());
  return response.json();
}

export const get = (path) => ask(path, {});
export const post = (path, body) => ask(path, { method: "POST", body });

export async function askForKeyIfNeeded() {
  const response = await fetch("v1/models").catch(() => null);
  $("key-row").hidden = response?.status !== 401;
}

// Resolves to the last event. This is not `fetch`, which cannot say how much has been sent.
export function transcribe(body, signal, onEvent) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    let read = 0;
    request.upload.onprogress = ({ loaded, total }) => onEvent({ event: "sent", share: loaded / total });
    request.onprogress = request.onload = () => {
      if (request.status !== 200) return;
      const messages = request.responseText.slice(read).split("\n\n").slice(0, -1);
      for (const message of messages) {
        read += message.length + 2;
        if (!message.startsWith("data:")) continue; // a comment, which keeps the connection open
        const event = JSON.parse(message.slice("data:".length));
        if (event.error) reject(new Error(event.error.message));
        else if (event.event === "done") resolve(event);
        else onEvent(event);
      }
    };
    request.onloadend = () => {
      if (request.status && request.status !== 200) reject(refusal(request.status, request.responseText));
      else reject(new Error(read ? LOST : UNREACHABLE));
    };
    signal.onabort = () => request.abort();
    request.open("POST", "page/transcribe");
    request.setRequestHeader("Authorization", `Bearer ${key()}`);
    request.send(body);
  });
}

// A socket for audio. `ended` resolves to the last event, which follows `finish`.
export function stream(path, opening, onEvent) {
  const socket = new WebSocket(new URL(path, location).href.replace("http", "ws"));
  let early = [JSON.stringify({ ...opening, key: key() })];
  const send = (message) => (early ? early.push(message) : socket.send(message));
  socket.onopen = () => {
    early.forEach((message) => socket.send(message));
    early = null;
  };
  const ended = new Promise((resolve, reject) => {
    socket.onclose = () => reject(new Error(early ? UNREACHABLE : LOST));
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      if (event.event === "error") reject(new Error(event.message));
      else if (event.event === "done") resolve(event);
      else onEvent(event);
    };
  });
  return { send, finish: () => send("finish"), ended };
}
