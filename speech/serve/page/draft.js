// A transcript as it is edited, and typing in it. A draft is never altered: each change gives
// a new one that shares the other lines, which makes undoing and redrawing cheap.
//
// A line is a segment, or a stretch of speech with no words (a `gap`). A place in the text is
// {line, at}, the index of a line and of a character in it, and a range is {from, to}.
import { offsets, retyped, spaced, startsUnspaced } from "./words.js";

export const emptyLine = (start, end) => ({ text: "", words: [], omitted: [], removed: [], start, end });
export const byStart = (a, b) => a.start - b.start;
export const startOf = (line) => (line.words[0] ?? line).start;
export const endOf = (line) => (line.words.at(-1) ?? line).end;
export const isGap = (line) => line.gap && !line.words.length;
export const speakerOf = (line) => line.speaker ?? (line.channel ? `Channel ${line.channel}` : undefined);
export const rangeIn = (line, from, to = from) => ({ from: { line, at: from }, to: { line, at: to } });
export const compare = (a, b) => a.line - b.line || a.at - b.at;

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

// The turns are who speaks when by the sound, and RTTM is written from them.
export function givenTurns(turns, line, speaker) {
  const start = startOf(line), end = endOf(line);
  if (!turns.length || end <= start) return turns;
  const outside = (turn) => {
    if (![speakerOf(line), speaker].includes(turn.speaker) || turn.channel !== line.channel) return [turn];
    const parts = [{ ...turn, end: Math.min(turn.end, start) }, { ...turn, start: Math.max(turn.start, end) }];
    return parts.filter((part) => part.start < part.end);
  };
  return [...turns.flatMap(outside), { start, end, speaker, channel: line.channel }].sort(byStart);
}

// `changes` has the new word for each old one.
export function retime(draft, changes) {
  const changed = (line) => ({ ...line, words: line.words.map((word) => changes.get(word) ?? word) });
  const lines = draft.lines.map((line) => (line.words.some((word) => changes.has(word)) ? changed(line) : line));
  return { ...draft, lines };
}
