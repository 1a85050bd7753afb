// A transcript as it is edited, and the changes to it. A draft is never altered: each change gives
// a new one that shares the other lines, which makes undoing and redrawing cheap.
//
// A line is a segment, or a stretch of speech with no words (a `gap`). A place in the text is
// {line, at}, the index of a line and of a character in it, and a range is {from, to}.
import { offsets, retyped, spaced, startsUnspaced } from "./words.js";

// A word's probability; more would mark more errors, and more right words. Granite is surer of its errors.
const DOUBTFUL = 0.5, DOUBTFUL_TO_GRANITE = 0.7;

const joined = (words) => words.map(({ word }) => word).join("");
const isDoubtful = ({ probability, missing }, { model }) =>
  missing || probability < (model?.includes("granite") ? DOUBTFUL_TO_GRANITE : DOUBTFUL);
const emptyLine = (start, end) => ({ text: "", words: [], omitted: [], removed: [], start, end });
const byStart = (a, b) => a.start - b.start;

export const startOf = (line) => (line.words[0] ?? line).start;
export const endOf = (line) => (line.words.at(-1) ?? line).end;
export const isGap = (line) => line.gap && !line.words.length;
export const speakerOf = (line) => line.speaker ?? (line.channel ? `Channel ${line.channel}` : undefined);
export const rangeIn = (line, from, to = from) => ({ from: { line, at: from }, to: { line, at: to } });
export const compare = (a, b) => a.line - b.line || a.at - b.at;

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

export function textIn({ lines }, { from, to }) {
  const texts = lines.slice(from.line, to.line + 1).map(({ text }) => text);
  texts.push(texts.pop().slice(0, to.at));
  return texts.join("\n").slice(from.at);
}

// All typing is this: it splits lines where `typed` has a line break, and joins those in the range.
// Returns the new draft, and the place after what was typed.
export function replace(draft, { from, to }, typed) {
  const old = draft.lines.slice(from.line, to.line + 1), first = old[0], last = old.at(-1);
  const before = first.text.slice(0, from.at), after = last.text.slice(to.at);
  const atEdges = old.length > 1 && (from.at === first.text.length || !to.at);
  if (!typed && atEdges && /\S$/.test(before) && /^\S/.test(after) && !startsUnspaced(after)) typed = " ";
  const owner = before || typed ? first : last, text = old.map((line) => line.text).join("\n");
  const all = (key) => old.flatMap((line) => line[key]);
  const whole = { ...owner, text, words: all("words"), omitted: all("omitted"), removed: all("removed") };
  const room = roomFor(draft, from.line, to.line);
  const lines = split(retyped(whole, from.at, text.length - after.length, typed, room));
  let { turns } = draft;
  if (after && old.length > 1 && typed.includes("\n")) {
    lines.push({ ...lines.pop(), speaker: last.speaker, channel: last.channel });
  } else if (after && last.words.length && speakerOf(last) !== speakerOf(owner)) {
    turns = givenTurns(turns, last, speakerOf(owner));
  }
  const caret = { line: from.line + lines.length - 1, at: Math.max(0, lines.at(-1).text.length - after.length) };
  const every = [...draft.lines.slice(0, from.line), ...lines, ...draft.lines.slice(to.line + 1)];
  return { draft: { ...draft, lines: every, turns }, caret };
}

// The time between the lines that are beside these, on the same channel.
function roomFor({ lines, rest }, first, last) {
  const isBeside = (line) => line.channel === lines[first].channel && (line.words.length || line.gap);
  const before = lines.findLast((line, index) => index < first && isBeside(line));
  const after = lines.find((line, index) => index > last && isBeside(line));
  return [before ? endOf(before) : 0, after ? startOf(after) : rest.duration];
}

function split(whole) {
  const texts = whole.text.split("\n"), places = offsets(whole);
  if (texts.length === 1) return [{ ...whole, words: spaced(whole.text, whole.words) }];
  let stop = -1, taken = 0;
  const lines = texts.map((text, index) => {
    const first = taken;
    stop += text.length + 1;
    while (places[taken]?.[0] < stop) taken++;
    const words = spaced(text, whole.words.slice(first, taken));
    if (!index && isGap(whole)) return { ...whole, text: "" };
    const time = whole.words[first - 1]?.end ?? startOf(whole);
    return { ...whole, ...emptyLine(time, time), gap: false, text: text.trim(), words };
  });
  for (const key of ["omitted", "removed"]) {
    const ownerOf = (word) => lines.findLast((line) => line.words[0]?.start <= word.start) ?? lines[0];
    lines.forEach((line) => (line[key] = []));
    whole[key].forEach((word) => ownerOf(word)[key].push(word));
  }
  return lines;
}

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

// The turns are who speaks when by the sound, and RTTM is written from them.
function givenTurns(turns, line, speaker) {
  const start = startOf(line), end = endOf(line);
  if (!turns.length || end <= start) return turns;
  const outside = (turn) => {
    if (![speakerOf(line), speaker].includes(turn.speaker) || turn.channel !== line.channel) return [turn];
    const parts = [{ ...turn, end: Math.min(turn.end, start) }, { ...turn, start: Math.max(turn.start, end) }];
    return parts.filter((part) => part.start < part.end);
  };
  return [...turns.flatMap(outside), { start, end, speaker, channel: line.channel }].sort(byStart);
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

// `changes` has the new word for each old one.
export function retime(draft, changes) {
  const changed = (line) => ({ ...line, words: line.words.map((word) => changes.get(word) ?? word) });
  const lines = draft.lines.map((line) => (line.words.some((word) => changes.has(word)) ? changed(line) : line));
  return { ...draft, lines };
}
