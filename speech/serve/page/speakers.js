// The row of speakers: for each, a button that gives them the line, and their name to type over.
import { addSpeaker, rename } from "./turns.js";
import { element, hue } from "./view.js";

export class Speakers {
  #entries = [];

  constructor(row, editor) {
    Object.assign(this, { editor, add: row.querySelector(".add") });
    this.add.onclick = () => {
      editor.change(addSpeaker(editor.draft));
      this.#entries.at(-1).lastChild.focus();
      this.#entries.at(-1).lastChild.select();
    };
  }

  show(speakers) {
    this.#entries.splice(speakers.length).forEach((entry) => entry.remove());
    speakers.forEach((name, index) => {
      const [button, input] = (this.#entries[index] ??= this.#entry(index)).children;
      button.title = button.ariaLabel = `Give the line to ${name}`;
      if (input.value.trim() !== name) input.value = name;
    });
  }

  #entry(index) {
    const { editor } = this;
    const button = element("button", { onclick: () => editor.give(index) }, index + 1);
    const input = element("input", { maxLength: 100, dir: "auto", ariaLabel: `Name of speaker ${index + 1}` });
    // Two speakers are merged only once the name is complete, since Ann may be on the way to Anna.
    const take = (isComplete) => {
      const { speakers } = editor.draft, name = input.value.trim();
      if (!speakers[index] || !name || name === speakers[index] || (speakers.includes(name) && !isComplete)) return;
      editor.change(rename(editor.draft, speakers[index], name), null, `name ${index}`);
    };
    input.oninput = () => take(false);
    input.onblur = () => {
      take(true);
      this.show(editor.draft.speakers);
    };
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      editor.focus();
    };
    const entry = element("span", { className: "speaker" }, button, input);
    entry.style.setProperty("--hue", hue(index));
    this.add.before(entry);
    return entry;
  }
}
