// Between a transcript's JSON and a draft. `unaligned` has the starts of the words that wait for times.
import { byStart, emptyLine, isGap, speakerOf } from "./draft.js";

const joined = (words) => words.map(({ word }) => word).join("");

export function fromTranscript({ segments, untranscribed = [], turns = [], unaligned = [], ...rest }) {
  const waiting = new Set(unaligned), gaps = untranscribed.toSorted(byStart), lines = [];
  const flagged = (word) => (word.probability === 1 && waiting.has(word.start) ? { ...word, estimated: true } : word);
  const addGaps = (until, next) => {
    while (gaps[0]?.start < until) {
      const { start, end } = gaps.shift(), middle = (start + end) / 2, beside = lines.at(-1) ?? next ?? {};
      const { speaker, channel } = (beside.speaker && turns.find((it) => it.start <= middle && middle < it.end)) || beside;
      const removed = [{ word: "", start, end }];
      lines.push({ ...emptyLine(start, end), removed, gap: true, speaker, channel, language: beside.language });
    }
  };
  for (const segment of segments) {
    addGaps(segment.start, segment);
    const words = segment.words.filter((word) => !word.omitted).map(flagged);
    const omitted = segment.words.filter((word) => word.omitted);
    lines.push({ ...segment, text: joined(words).trim(), words, omitted, removed: [] });
  }
  addGaps(Infinity);
  if (!lines.length) lines.push(emptyLine(0, rest.duration));
  return { rest, lines, turns, speakers: [...new Set(lines.map(speakerOf).filter(Boolean))] };
}

const segmentTexts = new WeakMap(); // so that saving two hours costs no more than the changed lines

function segmentText(line) {
  if (!segmentTexts.has(line)) {
    const words = line.words.map(({ typed, estimated, ...word }) => word);
    for (const filler of line.omitted) words.splice(words.findLastIndex(({ start }) => start <= filler.start) + 1, 0, filler);
    const { speaker, channel, language, model } = line;
    const segment = { start: words[0].start, end: words.at(-1).end, text: joined(line.words) };
    segmentTexts.set(line, JSON.stringify({ ...segment, language, speaker, channel, model, words }));
  }
  return segmentTexts.get(line);
}

export function toJson({ rest, lines, turns }) {
  const segments = lines.filter((line) => line.words.length || line.omitted.length).map(segmentText);
  const untranscribed = lines.filter(isGap).map(({ start, end }) => ({ start, end }));
  const unaligned = lines.flatMap(({ words }) => words.filter((word) => word.estimated).map((word) => word.start));
  const others = JSON.stringify({ ...rest, text: undefined, turns, untranscribed, ...(unaligned.length && { unaligned }) });
  return `${others.slice(0, -1)},"segments":[${segments}]}`;
}
