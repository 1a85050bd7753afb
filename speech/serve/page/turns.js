// The changes to a draft that say who speaks.
import { compare, givenTurns, rangeIn, replace, speakerOf } from "./draft.js";
import { offsets } from "./words.js";

// Gives the lines of a range to a speaker. The words that it leaves of a line stay with theirs.
export function give(draft, { from, to }, speaker) {
  let first = from.line, last = to.line;
  if (compare(from, to)) {
    if (!to.at) to = { line: --last, at: draft.lines[last].text.length };
    const stop = offsets(draft.lines[last]).find(([start]) => start >= to.at)?.[0];
    if (stop) draft = replace(draft, rangeIn(last, stop), "\n").draft;
    const places = offsets(draft.lines[first]), kept = places.findLastIndex(([, end]) => end <= from.at) + 1;
    if (kept && places[kept]) [draft, last] = [replace(draft, rangeIn(first, places[kept][0]), "\n").draft, last + 1];
    if (kept && first < last) first++;
  }
  let { turns } = draft;
  const lines = draft.lines.map((line, index) => {
    if (index < first || index > last || speakerOf(line) === speaker) return line;
    turns = givenTurns(turns, line, speaker);
    return { ...line, speaker };
  });
  return { draft: { ...draft, lines: allNamed(lines), turns }, caret: { line: last, at: lines[last].text.length } };
}

// A table has the same columns in every row, so once one channel has a name, all do.
const allNamed = (lines) => lines.map((line) => (line.speaker ? line : { ...line, speaker: speakerOf(line) }));

// The first speaker gets every line.
export function addSpeaker(draft) {
  let number = draft.speakers.length + 1;
  while (draft.speakers.includes(`Speaker ${number}`)) number++;
  const speaker = `Speaker ${number}`;
  const lines = draft.lines.map((line) => (speakerOf(line) ? line : { ...line, speaker }));
  return { ...draft, lines, speakers: [...draft.speakers, speaker] };
}

// To another speaker's name, this merges the two.
export function rename(draft, old, speaker) {
  const renamed = (span) => (speakerOf(span) === old ? { ...span, speaker } : span);
  const others = draft.speakers.filter((name) => name !== old);
  const speakers = others.includes(speaker) ? others : draft.speakers.map((name) => (name === old ? speaker : name));
  return { ...draft, speakers, lines: allNamed(draft.lines.map(renamed)), turns: draft.turns.map(renamed) };
}

// The lines round this one that have its speaker.
export function turnAt({ lines }, index) {
  const differs = (line) => speakerOf(line) !== speakerOf(lines[index]);
  const first = lines.findLastIndex((line, at) => at < index && differs(line)) + 1;
  const stop = lines.findIndex((line, at) => at > index && differs(line));
  const last = (stop < 0 ? lines.length : stop) - 1;
  return { from: { line: first, at: 0 }, to: { line: last, at: lines[last].text.length } };
}
