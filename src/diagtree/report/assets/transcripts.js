// Finding a case among the transcripts, and reading two models' attempts at it side by side.

const PAGE_OF_ROWS = 100;
const KINDS = {
  whole: "Whole consultation",
  order: "Single turn: order",
  answer: "Single turn: diagnosis",
};
const ENDINGS = new Map([
  ["invalid_answer", "named no single answer"],
  ["turn_limit", "ran out of turns"],
  ["token_limit", "ran out of tokens"],
  ["context_overflow", "overflowed the server's context"],
  ["only_reasoning", "replied with reasoning alone"],
  ["only_tool_calls", "replied with tool calls alone"],
]);
const transcriptText = reader(data.transcripts);

/** Each outcome's label, and its test of the left and the right attempt. */
function outcomesFor(left, right) {
  const alone = {
    any: ["Any", () => true],
    right: [`Right: ${right}`, (_, second) => second?.correct === 1],
    wrong: [`Wrong: ${right}`, (_, second) => second?.correct === 0],
  };
  if (left === right) return alone;
  const byRl = left === "sft" && right === "trained";
  const went = (first, second) => (one, other) =>
    one?.correct === first && other?.correct === second;
  return {
    ...alone,
    fixed: [byRl ? "Fixed by RL" : `Right only for ${right}`, went(0, 1)],
    broken: [byRl ? "Broken by RL" : `Right only for ${left}`, went(1, 0)],
    neither: ["Wrong for both", went(0, 0)],
  };
}

/** A test of whether a row has the word. The instructions are the same in all, and do not count. */
function searchFor(word, lowerLines) {
  const inLine = lowerLines.map((line) => line.includes(word));
  const inText = (id) => known(id) && data.transcripts.texts[id].some((line) => inLine[line]);
  const inAttempt = (attempt) =>
    attempt?.texts.some((id, i) => attempt.roles[i] !== "s" && inText(id));
  return (row, attempts) =>
    row.case.toLowerCase().includes(word) || inText(row.truth) || attempts.some(inAttempt);
}

function attemptMessages(row, attempt, words) {
  const replies = attempt.roles.split("a").length - 1;
  let turn = 0;
  return attempt.texts.map((id, place) => {
    const [role, text] = [attempt.roles[place], transcriptText(id)];
    if (role === "s") return folded("Instructions", paragraph(text));
    if (role !== "a") return message(turn ? RESPONDERS[role] : "Opening", "", text, words);
    const given = ++turn < replies && row.kind !== "whole";
    const speaker = `${given ? "The reference" : "Doctor"}, turn ${turn}`;
    return message(speaker, given ? "doctor given" : "doctor", text, words);
  });
}

function attemptColumn(model, row, attempt, words) {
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
    element("div", "dialogue", ...attemptMessages(row, attempt, words)),
  );
}

function startTranscripts({ models, sets, lines }) {
  const [search, protocol, outcome, left, right] = [
    "search",
    "protocol",
    "outcome",
    "left",
    "right",
  ].map(byId);
  const lowerLines = lines.map((line) => line.toLowerCase());
  const compared = () => [...new Set([+left.value, +right.value])];
  const title = (row) => {
    if (row.kind === "order") return `${row.case}, order ${row.step}`;
    return row.step > 1 ? `${row.case}, sample ${row.step}` : row.case;
  };
  let set = sets[0];
  let confusion = null;
  let [matches, words] = [[], []];

  function filter() {
    const kinds = new Set(set.rows.map((row) => row.kind));
    const outcomes = outcomesFor(models[left.value], models[right.value]);
    fillMenu(
      protocol,
      Object.entries(KINDS).filter(([kind]) => kinds.has(kind)),
    );
    fillMenu(
      outcome,
      Object.entries(outcomes).map(([name, [label]]) => [name, label]),
    );
    words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const searches = words.map((word) => searchFor(word, lowerLines));
    const [, wentSo] = outcomes[outcome.value];
    const rows = set.rows.filter((row) => row.kind === protocol.value);
    matches = rows.filter((row) => {
      const attempts = [row.by[left.value], row.by[right.value]];
      const confused = !confusion || row.by[confusion.model]?.confusion === confusion.place;
      return confused && wentSo(...attempts) && searches.every((has) => has(row, attempts));
    });
    const noun = protocol.value === "order" ? "order" : "case";
    byId("matches").textContent =
      `${matches.length.toLocaleString("en")} of ${plural(rows.length, noun)}`;
    showConfusion();
    byId("rows").replaceChildren();
    byId("rows").parentElement.scrollTop = 0;
    listMore();
    if (matches.length) read(0);
    else
      byId("reading").replaceChildren(element("p", "note", "No transcript in this file matches."));
  }

  function showConfusion() {
    const chip = byId("confusion");
    chip.hidden = !confusion;
    if (!confusion) return;
    const [truth, answer] = set.confusions[confusion.place];
    chip.textContent = `${models[confusion.model]}: ${truth} → ${answer ?? "no answer"}`;
    chip.title = "Remove this filter";
  }

  function listMore() {
    const start = byId("rows").children.length;
    matches.slice(start, start + PAGE_OF_ROWS).forEach((row, offset) => {
      const marks = compared().map((model) =>
        row.by[model] ? verdict(row.by[model].correct, "") : "–",
      );
      const name = element(
        "span",
        "name",
        title(row),
        element("small", "", transcriptText(row.truth)),
      );
      const button = element("button", "", name, ...marks);
      button.tabIndex = -1;
      button.addEventListener("click", () => read(start + offset));
      byId("rows").append(element("li", "", button));
    });
    byId("more").hidden = byId("rows").children.length === matches.length;
  }

  function read(place) {
    const row = matches[place];
    byId("rows")
      .querySelectorAll("button")
      .forEach((button, own) => {
        button.tabIndex = own === place ? 0 : -1;
        button.setAttribute("aria-current", own === place);
      });
    const truth =
      known(row.truth) &&
      element("span", "truth", "Truth: ", element("b", "", transcriptText(row.truth)));
    const columns = compared().map((model) =>
      attemptColumn(models[model], row, row.by[model], words),
    );
    byId("reading").replaceChildren(
      element("h3", "", title(row), truth),
      element("div", "pair", ...columns),
    );
    byId("reading").scrollTop = 0;
  }

  function filterByConfusion(next) {
    confusion = next;
    filter();
  }

  for (const menu of [left, right]) fillMenu(menu, [...models.entries()]);
  right.value = Math.max(models.indexOf("trained"), 0);
  for (const control of [search, protocol, outcome, left, right])
    control.addEventListener("input", filter);
  byId("more").addEventListener("click", listMore);
  byId("confusion").addEventListener("click", () => filterByConfusion(null));
  byId("rows").addEventListener("keydown", (event) => {
    const item = event.target.parentElement;
    const next = { ArrowUp: item.previousSibling, ArrowDown: item.nextSibling }[event.key];
    if (!next) return;
    event.preventDefault();
    next.firstChild.click();
    next.firstChild.focus();
  });
  document.addEventListener("set", (event) => {
    set = sets[event.detail];
    filterByConfusion(null);
  });
  for (const count of document.querySelectorAll("[data-confusion]")) {
    count.addEventListener("click", () => {
      const model = +count.dataset.model;
      if (!compared().includes(model)) right.value = model;
      [search.value, protocol.value, outcome.value] = ["", "whole", "any"];
      filterByConfusion({ model, place: +count.dataset.confusion });
      byId("confusion").focus({ preventScroll: true });
      byId("transcripts").scrollIntoView();
    });
  }
  filter();
}

if (byId("rows")) startTranscripts(data.transcripts);
