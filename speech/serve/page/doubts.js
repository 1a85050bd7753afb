// What is marked for the user to check: doubtful words, and speech with no words.
import { compare, isGap } from "./draft.js";
import { offsets } from "./words.js";

// A word's probability; more would mark more errors, and more right words. Granite is surer of its errors.
const DOUBTFUL = 0.5, DOUBTFUL_TO_GRANITE = 0.7;

const isDoubtful = ({ probability, missing }, { model }) =>
  missing || probability < (model?.includes("granite") ? DOUBTFUL_TO_GRANITE : DOUBTFUL);

const doubtsByLine = new WeakMap();

// Each run of doubtful words in a line, without the punctuation at its ends, and with its times.
export function doubtsIn(line) {
  if (isGap(line)) return [{ from: 0, to: 0, start: line.start, end: line.end }];
  if (!doubtsByLine.has(line)) {
    const runs = [];
    offsets(line).forEach(([from, to], index) => {
      const word = line.words[index], [, opening, closing] = word.word.trim().match(/^(\p{P}*)[^]+?(\p{P}*)$/u) ?? [];
      if (!isDoubtful(word, line) || from === to) return;
      if (!index || !runs.length || !isDoubtful(line.words[index - 1], line)) runs.push({ from: from + opening.length, start: word.start });
      Object.assign(runs.at(-1), { to: to - closing.length, end: word.end });
    });
    doubtsByLine.set(line, runs);
  }
  return doubtsByLine.get(line);
}

// Takes the marks off the words and gaps that a range touches.
export function accept(draft, { from, to }) {
  const lines = draft.lines.map((line, index) => {
    if (index < from.line || index > to.line) return line;
    const words = offsets(line).map(([start, stop], number) => {
      const { missing, ...word } = line.words[number];
      const touched = compare(from, { line: index, at: stop }) <= 0 && compare({ line: index, at: start }, to) <= 0;
      return touched && isDoubtful(line.words[number], line) ? { ...word, probability: 1 } : line.words[number];
    });
    return { ...line, words, gap: false };
  });
  return { ...draft, lines };
}
