// What the other scripts share. They are joined into one module, in the order that they are listed.

const data = JSON.parse(document.getElementById("data").textContent);
const RESPONDERS = { p: "Patient", l: "Lab", o: "Outcome", n: "Notice" };
const byId = (id) => document.getElementById(id);
const known = (value) => value !== undefined && value !== null;
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const fixed = (number, digits = 2) =>
  number
    .toFixed(digits)
    .replace(/^-(?=[0.]*$)/, "")
    .replace("-", "−");
const signed = (number, digits = 2) => fixed(number, digits).replace(/^(?=[\d.]*[1-9])/, "+");

/** The parts that have a place. `where()` gives it as named strings, without those that are as the
 * page began. `open(place)` goes there, and says whether the report holds it. */
const views = new Map();

/** Strings among the children become text nodes, and nothing here ever parses HTML. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

/** The function that gives a store's text by its number. */
const reader =
  ({ lines, texts }) =>
  (id) =>
    known(id) ? texts[id].map((line) => lines[line]).join("\n") : "";

/** `choices` are pairs of a value and its label. The choice stands if it is still among them. */
function fillMenu(menu, choices, chosen = menu.value) {
  menu.replaceChildren(...choices.map(([value, label]) => new Option(label, value)));
  if (choices.some(([value]) => String(value) === chosen)) menu.value = chosen;
}

function verdict(correct, words = correct ? "right" : "wrong") {
  return element(
    "span",
    `verdict ${correct ? "right" : "wrong"}`,
    `${correct ? "✓" : "✗"} ${words}`.trim(),
  );
}

/** A paragraph, with what was searched for marked. */
function paragraph(text, splitter) {
  const pieces = splitter ? text.split(splitter) : [text];
  const made = element(
    "p",
    "",
    ...pieces.map((piece, i) => (i % 2 ? element("mark", "", piece) : piece)),
  );
  made.dir = "auto";
  return made;
}

function folded(title, content) {
  const made = element("details", "", element("summary", "", title), content);
  made.open = known(content.querySelector("mark"));
  return made;
}

/** A thinking block can be far longer than what follows it, so it is folded away. */
function message(speaker, className, text, splitter) {
  const [, thinking, said] = text.match(/^\s*<think>(.*)<\/think>\s*(.*)$/s) ?? [null, "", text];
  return element(
    "div",
    `message ${className}`,
    element("span", "speaker", speaker),
    thinking.trim() && folded("Thinking", paragraph(thinking.trim(), splitter)),
    paragraph(said, splitter),
  );
}

/** Scrolls a pane, and not the page, if `inside` is not in full view there. */
function scrollPaneTo(pane, inside) {
  const [outer, inner] = [pane, inside].map((one) => one.getBoundingClientRect());
  if (inner.top < outer.top || inner.bottom > outer.bottom)
    pane.scrollTop += inner.top - outer.top - pane.clientHeight / 3;
}

const setMenus = [...document.querySelectorAll(".set-menu select")];
const setNames = [...setMenus[0].options].map((option) => option.value);

function showSet(place) {
  for (const part of document.querySelectorAll("[data-set]"))
    part.hidden = +part.dataset.set !== place;
  for (const menu of setMenus) menu.selectedIndex = place;
  document.dispatchEvent(new CustomEvent("set", { detail: place }));
}

for (const menu of setMenus) {
  menu.addEventListener("change", () => {
    showSet(menu.selectedIndex);
    remember(menu.closest("section").id);
  });
}

views.set("set", {
  where: () => (setNames.length > 1 ? { set: setMenus[0].value } : {}),
  open({ set }) {
    if (setNames.includes(set)) showSet(setNames.indexOf(set));
    return !known(set) || setNames.includes(set);
  },
});
