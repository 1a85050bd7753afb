// Small parts of the page. Words and names are only ever set as text.

const HUES = [350, 250, 150, 60, 300, 200];

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const fromTemplate = (id) => $(id).content.firstElementChild.cloneNode(true);

export const hue = (speaker) => HUES.at(speaker % HUES.length);

// Later ones sort after earlier ones.
export const uniqueName = () => `${Date.now()}-${Math.random().toString(36).slice(2)}`;

export function say(status, message, failed = false) {
  status.textContent = message;
  status.classList.toggle("failed", failed);
}

export function warn(status, warnings) {
  status.textContent = warnings.map((warning) => `Warning: ${warning}`).join("\n");
}

export function clock(seconds) {
  return new Date(1000 * seconds).toISOString().slice(11, 19).replace(/^(00:)?0?/, "");
}

// Follows the end of a box as it grows, unless the reader has scrolled away from there.
export function growing(box, change) {
  const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
  change();
  if (atEnd) box.scrollTop = box.scrollHeight;
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Whatever leaving would lose or interrupt has one of these classes.
window.onbeforeunload = (event) => {
  if (document.querySelector(".unsaved, .working")) event.preventDefault();
};
