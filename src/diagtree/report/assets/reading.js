// One case's transcripts, side by side.

const ENDINGS = new Map([
  ["invalid_answer", "named no single answer"],
  ["turn_limit", "ran out of turns"],
  ["token_limit", "ran out of tokens"],
  ["context_overflow", "overflowed the server's context"],
  ["only_reasoning", "replied with reasoning alone"],
  ["only_tool_calls", "replied with tool calls alone"],
]);
const transcriptText = reader(data.transcripts);

function titleOf(row) {
  if (row.kind === "order") return `${row.case}, order ${row.step}`;
  return row.step > 1 ? `${row.case}, sample ${row.step}` : row.case;
}

/** The differential as it stood before a turn. The last is the answer's. */
function differentialAt(attempt, turn, replies) {
  const lists = attempt.differentials ?? [];
  const listed = lists[lists.length - replies + turn];
  if (!listed?.length) return null;
  const bars = listed.map(([name, chance]) => {
    const percent = element("b", "", `${Math.round(100 * chance)}%`);
    const bar = element("li", "", element("span", "", transcriptText(name)), percent);
    bar.style.setProperty("--share", chance);
    return bar;
  });
  const made = element("ol", "differential", ...bars);
  made.title = made.ariaLabel = "The doctor's differential at this point";
  return made;
}

function attemptMessages(row, attempt, splitter) {
  const replies = attempt.roles.split("a").length - 1;
  let turn = 0;
  return attempt.texts.flatMap((id, place) => {
    const [role, text] = [attempt.roles[place], transcriptText(id)];
    if (role === "s") return folded("Instructions", paragraph(text));
    if (role !== "a") {
      const heard = message(turn ? RESPONDERS[role] : "Opening", "", text, splitter);
      return [heard, differentialAt(attempt, turn, replies)];
    }
    const given = ++turn < replies && row.kind !== "whole";
    const speaker = `${given ? "The reference" : "Doctor"}, turn ${turn}`;
    return message(speaker, given ? "doctor given" : "doctor", text, splitter);
  });
}

function attemptColumn(model, row, attempt, splitter) {
  if (!attempt) {
    return element(
      "article",
      "",
      element("h4", "", model),
      element("p", "note", "No transcript of this."),
    );
  }
  const facts = [
    known(attempt.ended) && (ENDINGS.get(attempt.ended) ?? attempt.ended),
    row.kind === "whole" && plural(attempt.roles.split("a").length - 1, "turn"),
    attempt.outcome,
    known(attempt.cost) && `cost ${attempt.cost}`,
    attempt.unsafe && "an unsafe exam",
    attempt.leaked && "was told the answer",
    attempt.omitted && `${plural(attempt.omitted, "earlier message")} left out`,
  ];
  const hit = row.kind === "order" ? (attempt.correct ? "hit" : "miss") : undefined;
  const answer = element("b", "", transcriptText(attempt.answer) || "No answer");
  return element(
    "article",
    "",
    element("h4", "", model, verdict(attempt.correct, hit)),
    element("p", "facts", answer, ["", ...facts.filter(Boolean)].join(" · ")),
    element("div", "dialogue", ...attemptMessages(row, attempt, splitter)),
  );
}

/** Shows the attempts of the models with these numbers, from the first hit of any search. */
function showAttempts(pane, row, compared, splitter) {
  const truth =
    known(row.truth) &&
    element("span", "truth", "Truth: ", element("b", "", transcriptText(row.truth)));
  const columns = compared.map((model) =>
    attemptColumn(data.transcripts.models[model], row, row.by[model], splitter),
  );
  pane.replaceChildren(element("h3", "", titleOf(row), truth), element("div", "pair", ...columns));
  pane.scrollTop = 0;
  const hit = pane.querySelector("mark");
  if (hit) scrollPaneTo(pane, hit);
}
