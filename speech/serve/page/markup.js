// The editor's controls, which both pages have.

export const EDITOR = `
<div class="picture" hidden><canvas role="img" aria-label="Spectrogram"></canvas><div class="cursor"></div></div>
<div class="row playback">
  <audio controls controlslist="nodownload noplaybackrate" preload="metadata" hidden></audio>
  <button data-does="back" aria-keyshortcuts="F1">Back 3 s<kbd aria-hidden="true">F1</kbd></button>
  <select class="speed" aria-label="Speed" title="F3 is slower, and F4 faster">
    <option value="0.5">0.5×</option><option value="0.75">0.75×</option><option value="1" selected>1×</option>
    <option value="1.25">1.25×</option><option value="1.5">1.5×</option><option value="2">2×</option>
  </select>
</div>
<div class="actions">
  <button data-does="next" aria-keyshortcuts="F8">Next to check<kbd aria-hidden="true">F8</kbd></button>
  <button data-does="accept" aria-keyshortcuts="F9">It is right<kbd aria-hidden="true">F9</kbd></button>
  <button data-does="undo" title="Ctrl+Z">Undo</button>
  <button data-does="redo" title="Ctrl+Shift+Z">Redo</button>
  <button data-does="find" title="Ctrl+F">Find</button>
  <span class="left"></span>
  <span class="saved">Saved</span>
</div>
<div class="actions finder" role="search" hidden>
  <input class="sought" dir="auto" aria-label="Find" placeholder="Find">
  <input class="replacement" dir="auto" aria-label="Replace with" placeholder="Replace with">
  <button class="next">Next</button>
  <button class="one">Replace</button>
  <button class="all">Replace all</button>
  <label><input class="whole" type="checkbox" checked> Whole words</label>
  <label><input class="case" type="checkbox"> Match case</label>
  <output></output>
</div>
<div class="names" role="group" aria-label="Speakers"><button class="add">Add a speaker</button></div>
<p class="fault failed" role="status"></p>
<p class="notes warning" role="status"></p>
<div class="held"></div>
<div class="transcript" contenteditable="true" role="textbox" aria-multiline="true" aria-label="Transcript"
  spellcheck="false" translate="no"></div>
<div class="downloads" role="group" aria-label="Downloads"></div>
<details class="keys">
  <summary><kbd>Esc</kbd> plays and pauses, <kbd>Enter</kbd> splits a line, <kbd>Ctrl+2</kbd> gives it to speaker 2. All keys…</summary>
  <dl>
    <dt>Esc</dt><dd>Play or pause</dd>
    <dt>F1, F2</dt><dd>Back or forward three seconds</dd>
    <dt>F3, F4</dt><dd>Slower or faster</dd>
    <dt>Ctrl+Enter</dt><dd>Play from the cursor. A click on a time plays its line.</dd>
    <dt>F8, Shift+F8</dt><dd>Select and play the next or the previous mark</dd>
    <dt>F9</dt><dd>It is right: take its mark off, and go to the next</dd>
    <dt>Enter, Backspace</dt><dd>Split a line, or join it to the one before</dd>
    <dt>Ctrl+1 to 9</dt><dd>Give the line or the selected words to that speaker. With Shift, the whole turn.</dd>
    <dt>Ctrl+F</dt><dd>Find and replace</dd>
    <dt>Ctrl+Z</dt><dd>Undo. With Shift, redo.</dd>
  </dl>
  <p>To merge two speakers, give them the same name.</p>
</details>`;
