// What a search of the transcripts matches.

// A letter or digit of a script that sets its words apart. In the others, any place may end one.
const UNSPACED = ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar"];
const IN_WORD = `(?![${UNSPACED.map((name) => `\\p{scx=${name}}`).join("")}])[\\p{L}\\p{N}\\p{M}]`;
const isInWord = (character) => new RegExp(IN_WORD, "u").test(character);

/** A pattern for each whole word or "quoted phrase". One that ends in * may go on. */
function termsOf(query) {
  return [...query.matchAll(/["“”]([^"“”]*)["“”]?|[^\s"“”]+/g)]
    .map(([word, phrase]) => (phrase ?? word).trim())
    .filter(Boolean)
    .map((term) => {
      const stem = term.replace(/(?<=.)\*$/, "");
      const literal = stem.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "[^\\S\\n]+");
      const characters = [...stem];
      // Looking ahead first spares most places the slower look behind.
      const start = isInWord(characters[0]) ? `(?=${literal})(?<!${IN_WORD})` : "";
      const end = stem === term && isInWord(characters.at(-1)) ? `(?!${IN_WORD})` : "";
      return start + literal + end;
    });
}

/** Splits a text so that every second piece is a hit. */
const splitterOf = (terms) => (terms.length ? new RegExp(`(${terms.join("|")})`, "iu") : null);

/** A test of whether a row has the term. The instructions are the same in all, and do not count. */
function searchFor(term) {
  const pattern = new RegExp(term, "iu");
  const inLine = data.transcripts.lines.map((line) => pattern.test(line));
  const inText = (id) => known(id) && data.transcripts.texts[id].some((line) => inLine[line]);
  const inAttempt = (attempt) =>
    attempt?.texts.some((id, i) => attempt.roles[i] !== "s" && inText(id));
  return (row, attempts) => pattern.test(row.case) || inText(row.truth) || attempts.some(inAttempt);
}
