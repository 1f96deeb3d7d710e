// Finding a case among the transcripts.

const PAGE_OF_ROWS = 100;
const KINDS = {
  whole: "Whole consultation",
  order: "Single turn: order",
  answer: "Single turn: diagnosis",
};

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
    disagree: ["They disagree", (one, other) => went(0, 1)(one, other) || went(1, 0)(one, other)],
    neither: ["Wrong for both", went(0, 0)],
  };
}

/** The same for each bad ending of either model that `rows` have, or that is `chosen`. */
function endingsFor(names, compared, rows, chosen) {
  const outcomes = {};
  for (const [side, model] of compared.entries()) {
    for (const [ending, words] of ENDINGS) {
      const name = `${ending}:${names[model]}`;
      if (name === chosen || rows.some((row) => row.by[model]?.ended === ending))
        outcomes[name] = [`${names[model]} ${words}`, (...both) => both[side]?.ended === ending];
    }
  }
  return outcomes;
}

function rowButton(row, compared) {
  const marks = compared.map((model) =>
    row.by[model] ? verdict(row.by[model].correct, "") : "–",
  );
  const truth = element("small", "", transcriptText(row.truth));
  const button = element("button", "", element("span", "name", titleOf(row), truth), ...marks);
  button.tabIndex = -1;
  return button;
}

function startTranscripts({ models, sets, pair }) {
  const [search, protocol, outcome] = ["search", "protocol", "outcome"].map(byId);
  const [left, right, list] = ["left", "right", "rows"].map(byId);
  const [first, second] = pair.map((model) => Math.max(models.indexOf(model), 0));
  const usual = { left: first, right: second };
  const compared = () => [...new Set([+left.value, +right.value])];
  let set = sets[0];
  let confusion = null;
  let [matches, splitter] = [[], null];
  // The row on show, and the one to go back to as soon as the filters allow it.
  let shown, wanted;

  function filter({ kind = protocol.value, went = outcome.value, keepsWanted = false } = {}) {
    const kinds = Object.entries(KINDS).filter(([one]) => set.rows.some((row) => row.kind === one));
    fillMenu(protocol, kinds, kind);
    const rows = set.rows.filter((row) => row.kind === protocol.value);
    const outcomes = {
      ...outcomesFor(models[left.value], models[right.value]),
      ...endingsFor(models, compared(), rows, went),
    };
    const labels = Object.entries(outcomes).map(([name, [label]]) => [name, label]);
    fillMenu(outcome, labels, went);
    const terms = termsOf(search.value);
    const [searches, [, wentSo]] = [terms.map(searchFor), outcomes[outcome.value]];
    splitter = splitterOf(terms);
    matches = rows.filter((row) => {
      const attempts = [row.by[left.value], row.by[right.value]];
      const confused = !confusion || row.by[confusion.model]?.confusion === confusion.place;
      return confused && wentSo(...attempts) && searches.every((has) => has(row, attempts));
    });
    const noun = protocol.value === "order" ? "order" : "case";
    byId("matches").textContent =
      `${matches.length.toLocaleString("en")} of ${plural(rows.length, noun)}`;
    showConfusion();
    const ofCase = matches.filter((row) => row.case === wanted?.case);
    showMatches(ofCase.includes(wanted) ? wanted : (ofCase[0] ?? matches[0]));
    if (shown && !keepsWanted) wanted = shown;
  }

  function showConfusion() {
    const chip = byId("confusion");
    chip.hidden = !confusion;
    if (!confusion) return;
    const [truth, answer] = set.confusions[confusion.place];
    chip.textContent = `${models[confusion.model]}: ${truth} → ${answer ?? "no answer"}`;
    chip.title = "Remove this filter";
  }

  function showMatches(row) {
    const place = matches.indexOf(row);
    list.replaceChildren();
    list.parentElement.scrollTop = 0;
    do listMore();
    while (list.children.length <= place);
    read(row);
    if (row) scrollPaneTo(list.parentElement, list.children[place]);
  }

  function listMore() {
    const start = list.children.length;
    for (const row of matches.slice(start, start + PAGE_OF_ROWS)) {
      const button = rowButton(row, compared());
      button.addEventListener("click", () => pick(row));
      list.append(element("li", "", button));
    }
    byId("more").hidden = list.children.length === matches.length;
  }

  function read(row) {
    shown = row;
    list.querySelectorAll("button").forEach((button, place) => {
      button.tabIndex = matches[place] === row ? 0 : -1;
      button.setAttribute("aria-current", matches[place] === row);
    });
    if (row) showAttempts(byId("reading"), row, compared(), splitter);
    else
      byId("reading").replaceChildren(element("p", "note", "No transcript in this file matches."));
  }

  function pick(row, gesture) {
    read((wanted = row));
    remember("transcripts", gesture);
  }

  function where() {
    return {
      case: shown?.case,
      protocol: protocol.value === "whole" ? undefined : protocol.value,
      step: shown?.step > 1 ? String(shown.step) : undefined,
      left: +left.value === usual.left ? undefined : models[left.value],
      right: +right.value === usual.right ? undefined : models[right.value],
      outcome: outcome.value === "any" ? undefined : outcome.value,
      search: search.value || undefined,
      confusion: confusion ? `${confusion.place}:${models[confusion.model]}` : undefined,
    };
  }

  function open(place) {
    const [kind, step] = [place.protocol ?? "whole", +(place.step ?? 1)];
    const row = set.rows.find((r) => r.case === place.case && r.kind === kind && r.step === step);
    for (const menu of [left, right]) {
      const named = models.indexOf(place[menu.id]);
      menu.value = named < 0 ? usual[menu.id] : named;
    }
    const [, number, name] = place.confusion?.match(/^(\d+):(.*)$/s) ?? [];
    const isListed = set.confusions[number] && models.includes(name);
    confusion = isListed ? { model: models.indexOf(name), place: +number } : null;
    [search.value, wanted] = [place.search ?? "", row];
    filter({ kind, went: place.outcome ?? "any" });
    // In a report written since, the link's filters may no longer let its case through.
    if (row && shown !== row) {
      [search.value, confusion, wanted] = ["", null, row];
      filter({ went: "any" });
    }
    const hasModels = [place.left, place.right].every((one) => !known(one) || models.includes(one));
    return hasModels && (known(row) || !known(place.case));
  }

  /** From a count elsewhere on the page to the transcripts that it counts. */
  function openCount({ model, confusion: place, ending, kind = "whole" }) {
    if (!compared().includes(+model)) right.value = model;
    confusion = known(place) ? { model: +model, place: +place } : null;
    [search.value, wanted] = ["", undefined];
    filter({ kind, went: ending ? `${ending}:${models[model]}` : "any" });
    remember("transcripts");
    (confusion ? byId("confusion") : outcome).focus({ preventScroll: true });
    byId("transcripts").scrollIntoView();
  }

  for (const menu of [left, right]) fillMenu(menu, [...models.entries()], String(usual[menu.id]));
  for (const menu of [protocol, outcome, left, right]) {
    menu.addEventListener("input", () => {
      filter();
      remember("transcripts");
    });
  }
  search.addEventListener("input", (event) => {
    // What is left of a word while it is being deleted must not lose the case.
    filter({ keepsWanted: event.inputType?.startsWith("delete") });
    remember("transcripts", "search");
  });
  byId("more").addEventListener("click", listMore);
  byId("confusion").addEventListener("click", () => {
    confusion = null;
    filter();
    remember("transcripts");
  });
  list.addEventListener("keydown", (event) => {
    const items = [...list.querySelectorAll("button")];
    const next = items.indexOf(event.target) + { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!items[next]) return;
    event.preventDefault();
    pick(matches[next], "rows");
    items[next].focus();
  });
  document.addEventListener("set", (event) => {
    [set, confusion, wanted] = [sets[event.detail], null, undefined];
    filter();
  });
  for (const count of document.querySelectorAll("button[data-model]"))
    count.addEventListener("click", () => openCount(count.dataset));
  filter();
  views.set("transcripts", { where, open });
}

if (byId("rows")) startTranscripts(data.transcripts);
