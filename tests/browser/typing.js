// Makes each run of changes to a draft, and to a plain string. A change is where, how much, and what.
async ([json, runs]) => {
  const { replace } = await import("./page/draft.js"), { fromTranscript, toJson } = await import("./page/json.js");
  const textOf = ({ lines }) => lines.map(({ text }) => text).join("\n");
  const placeAfter = (text) => ({ line: text.split("\n").length - 1, at: text.split("\n").at(-1).length });
  return runs.map((changes) => {
    let draft = fromTranscript(JSON.parse(json)), wanted;
    for (const [share, count, typed] of changes) {
      const letters = [...textOf(draft)], at = Math.floor(share * (letters.length + 1));
      const [from, to] = [at, at + count].map((stop) => placeAfter(letters.slice(0, stop).join("")));
      wanted = letters.toSpliced(at, count, typed).join("");
      ({ draft } = replace(draft, { from, to }, typed));
    }
    return { json: toJson(draft), shown: textOf(draft), wanted };
  });
}
