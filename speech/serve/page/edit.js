// The page of `speech edit`, whose transcript is a file on the server.
import { Editor } from "./editor.js";
import { saveHeld } from "./saving.js";
import { get, post } from "./server.js";
import { $, say } from "./view.js";

async function write({ text, base, writer }) {
  try {
    return await post(`page/transcript?${new URLSearchParams({ base, writer })}`, text);
  } catch (error) {
    if (error.status === 401) error.message = "“speech edit” has been started again. Go on in its new tab, which has these changes.";
    throw error;
  }
}

const changedFrom = (version) => get(`page/transcript?known=${version}`);

async function open() {
  $("key").value = location.hash.slice(1);
  const { key, id, name, stem, path } = await get("page/session");
  history.replaceState(null, "", `#${($("key").value = key)}`);
  document.title = $("name").textContent = name;
  const place = { name: id, write, changedFrom }, held = await saveHeld(place);
  const { transcript, version } = await changedFrom("");
  const editor = new Editor($("editor"), { transcript, stem, place, version, held, offerRecording: () => id });
  editor.player.open(`page/audio?key=${key}`);
  editor.player.audio.onerror = () => editor.note("playing", "the recording cannot be played; reload to try again");
  document.onkeydown = (event) => {
    if (event.target === document.body) editor.press(event);
  };
  say($("status"), `Changes are saved in ${path}`);
  editor.focus();
}

window.onhashchange = () => location.reload();
open().catch(({ status, message }) =>
  say($("status"), status === 401 ? "Open the whole address that “speech edit” printed." : message, true),
);
