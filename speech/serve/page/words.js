// Giving times to the words of a text that has been typed over.
//
// Beside its keys in JSON, a word is `typed` if the user wrote it, and `estimated` while its times
// are a guess that the server has yet to improve.

const UNSPACED = "\\u0e00-\\u0fff\\u1000-\\u109f\\u1780-\\u17ff\\u3005\\u3040-\\u30ff\\u3400-\\u9fff" +
  "\\uf900-\\ufaff\\uff66-\\uff9f\\u{20000}-\\u{3ffff}";
const PIECE = new RegExp(`\\s*(?:[${UNSPACED}]\\p{M}*|[^\\s${UNSPACED}]+)`, "gu");
const STARTS_UNSPACED = new RegExp(`^[${UNSPACED}]`, "u");
const WORD_S = 0.3, LONGEST_WORD_S = 2;
const MOST_PAIRS = 16e6; // of old and new words that are compared, which takes a tenth of a second

const bare = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}\p{M}]/gu, "");
const milliseconds = (seconds) => Math.round(1000 * seconds) / 1000;

export const startsUnspaced = (text) => STARTS_UNSPACED.test(text);

// Where a script has no spaces, each character is a word. Punctuation stays with the word before it.
export function splitWords(text) {
  const words = [];
  for (const [piece] of text.matchAll(PIECE)) {
    if (words.length && !bare(piece) && !piece.includes("\n")) words[words.length - 1] += piece;
    else words.push(piece);
  }
  return words;
}

// Where each word starts and stops in the text.
export function offsets({ text, words }) {
  let stop = 0;
  return words.map(({ word }) => {
    const start = text.indexOf(word.trim(), stop);
    return [start, (stop = start + word.trim().length)];
  });
}

// The words, each with the space that it has before it in the text.
export function spaced(text, words) {
  return offsets({ text, words }).map(([start, stop], index) => {
    const core = text.slice(start, stop);
    const word = (index ? /\s/.test(text[start - 1]) : !startsUnspaced(core)) ? ` ${core}` : core;
    return word === words[index].word ? words[index] : { ...words[index], word };
  });
}

// The line after `typed` has replaced its characters from `from` to `to`, in a `room` of time.
// Words that are taken out wait in `removed`, since what is typed in their place takes their times.
export function retyped(line, from, to, typed, room) {
  const { words } = line, places = offsets(line);
  const text = line.text.slice(0, from) + typed + line.text.slice(to), shift = text.length - line.text.length;
  const isSpace = (at) => !/\S/.test(text[at] ?? "");
  let first = places.findLastIndex(([, end]) => end < from || (end === from && isSpace(end))) + 1;
  let stop = places.findLastIndex(([start]) => start < to || (start === to && !isSpace(start + shift - 1))) + 1;
  const between = () => text.slice(places[first - 1]?.[1] ?? 0, stop < words.length ? places[stop][0] + shift : undefined);
  stop = Math.max(first, stop);
  if (first && between().trim() && !bare(between())) first--;
  if (between().trim() || first < stop) {
    while (words[first - 1]?.typed) first--;
    while (words[stop]?.typed) stop++;
  }
  const head = words.slice(0, first), tail = words.slice(stop);
  const earliest = head.at(-1)?.end ?? -Infinity, latest = tail[0]?.start ?? Infinity;
  const fits = ({ start, end }) => earliest <= (start + end) / 2 && (start + end) / 2 <= latest;
  const touched = words.slice(first, stop).filter((word) => !word.typed).flatMap(divided);
  const old = [...touched, ...line.removed.filter(fits)].sort((a, b) => a.start - b.start);
  const { fitted, unused } = fit(splitWords(between()), old, head.at(-1), tail[0], room);
  const removed = [...line.removed.filter((word) => !fits(word)), ...unused];
  return { ...line, text, words: inOrder([...head, ...fitted, ...tail]), removed };
}

// A model's word may be several of ours.
function divided(word) {
  const parts = splitWords(word.word);
  return parts.length < 2 ? [word] : spread(parts, word.start, word.end).map((part) => ({ ...word, ...part }));
}

// Words that are among the `old` ones keep their times, whatever their capitals and punctuation.
function fit(texts, old, before, after, room) {
  const fitted = [], unused = [];
  let oldAt = 0;
  for (const [index, oldIndex] of [...commonWords(texts, old), [texts.length, old.length]]) {
    const replaced = old.slice(oldAt, oldIndex), kept = old[oldIndex];
    const run = placed(texts.slice(fitted.length, index), replaced, fitted.at(-1) ?? before, kept ?? after, room);
    run.forEach((word) => fitted.push({ ...word, probability: 1, typed: true }));
    replaced.forEach((word) => unused.push(word));
    if (kept) fitted.push({ ...kept, word: texts[index] });
    oldAt = oldIndex + 1;
  }
  return { fitted, unused };
}

function placed(texts, replaced, before, after, [earliest, latest]) {
  if (texts.length === replaced.length && replaced.every(({ word }) => word)) {
    return replaced.map(({ start, end, estimated }, index) => ({ word: texts[index], start, end, estimated }));
  }
  let start = replaced[0]?.start ?? before?.end ?? Math.min(earliest, after?.start ?? earliest);
  let end = Math.max(start, replaced.at(-1)?.end ?? after?.start ?? latest);
  const length = Math.min(end - start, texts.length * (replaced.length ? LONGEST_WORD_S : WORD_S));
  if (after && !before) start = end - length;
  else end = start + length;
  return spread(texts, start, end).map((word) => ({ ...word, estimated: true }));
}

function spread(texts, start, end) {
  const edge = (index) => milliseconds(start + ((end - start) * index) / texts.length);
  return texts.map((word, index) => ({ word, start: edge(index), end: edge(index + 1) }));
}

// The longest common subsequence, as pairs of indices.
function commonWords(texts, old) {
  if (texts.length * old.length > MOST_PAIRS) return [];
  const ours = texts.map(bare), theirs = old.map(({ word }) => bare(word)), pairs = [];
  const same = (i, j) => ours[i] && ours[i] === theirs[j];
  const longest = [...ours, ""].map(() => new Uint16Array(theirs.length + 1));
  for (let i = ours.length - 1; i >= 0; i--) {
    for (let j = theirs.length - 1; j >= 0; j--) {
      longest[i][j] = same(i, j) ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < ours.length && j < theirs.length; ) {
    if (same(i, j)) pairs.push([i++, j++]);
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return pairs;
}

// Lines that are joined may have been spoken at once.
function inOrder(words) {
  let start = 0;
  return words.map((word) => {
    start = Math.max(start, word.start);
    return start === word.start ? word : { ...word, start, end: Math.max(start, word.end) };
  });
}
