// The explorer's controls, and the choice of a node by mouse or keyboard.

const MOST_LABELLED = 100;

function startExplorer(trees) {
  trees.forEach(linkNodes);
  const rounds = [...new Set(trees.map((tree) => tree.round))];
  const nodes = trees.flatMap((tree) => tree.nodes);
  const scales = {
    value: colourScale(MEASURES.value, nodes),
    advantage: colourScale(MEASURES.advantage, nodes),
  };
  const [slider, menu, viewport] = ["round", "case", "viewport"].map(byId);
  const [showPruned, showLabels] = ["show-pruned", "show-labels"].map(byId);
  const colour = () => byId("colour").querySelector(":checked").value;
  const twinsOf = (one) => trees.filter((t) => t.round === one.round && t.case === one.case);
  let tree, chosen, drawn, drawnWidth;

  function showRound() {
    const round = rounds[slider.value];
    byId("round-number").value = round;
    slider.setAttribute("aria-valuetext", round);
    byId("earlier").disabled = round === rounds[0];
    byId("later").disabled = round === rounds.at(-1);
    fillMenu(
      menu,
      trees.flatMap((one, place) => (one.round === round ? [[place, menuEntry(one)]] : [])),
    );
  }

  function showTree(node) {
    tree = trees[menu.value];
    const replies = tree.nodes.filter((one) => one.above && one.kept);
    chosen =
      node ?? replies.find((one) => one.decision === "branch") ?? replies[0] ?? tree.nodes[0];
    const truth = tree.truth && element("span", "truth", "Truth: ", element("b", "", tree.truth));
    const opening = element("span", "", treeText(tree.nodes[0].observation).split("\n")[0]);
    byId("opening").replaceChildren(opening, truth || "");
    byId("opening").title = tree.truth ?? "";
    draw();
  }

  function draw() {
    const scale = scales[colour()];
    const isShown = (node) => node.kept || showPruned.checked;
    drawnWidth = viewport.offsetWidth;
    const view = { isShown, labelled: showLabels.checked, scale, room: viewport.clientWidth };
    drawn = drawTree(byId("tree"), tree.nodes[0], view);
    for (const [node, { button }] of drawn) onMove(button, "click", () => choose(node));
    byId("scale").replaceChildren(...scale.legend());
    choose(pathTo(chosen).findLast((node) => drawn.has(node)));
    reveal();
  }

  function choose(node) {
    chosen = node;
    const path = new Set(pathTo(node));
    for (const [one, { button, edge }] of drawn) {
      button.tabIndex = one === node ? 0 : -1;
      button.setAttribute("aria-current", one === node);
      edge?.classList.toggle("followed", path.has(one));
    }
    describeNode(node, byId("figures"), byId("dialogue"));
    byId("to-details").firstChild.textContent = nameOf(node);
  }

  /** Scrolls the tree, and not the page, to the chosen node. */
  function reveal() {
    const { offsetLeft, offsetTop, offsetWidth } = drawn.get(chosen).button;
    const { clientWidth, clientHeight } = viewport;
    viewport.scrollTo(offsetLeft + (offsetWidth - clientWidth) / 2, offsetTop - clientHeight / 2);
  }

  function neighbour(key) {
    const column = [...drawn.keys()].filter((node) => node.depth === chosen.depth);
    return {
      ArrowLeft: chosen.above,
      ArrowRight: chosen.children.find((child) => child.kept),
      ArrowUp: column[column.indexOf(chosen) - 1],
      ArrowDown: column[column.indexOf(chosen) + 1],
    }[key];
  }

  function where() {
    const copy = twinsOf(tree).indexOf(tree) + 1;
    return {
      round: String(tree.round),
      case: tree.case,
      copy: copy > 1 ? String(copy) : undefined,
      node: String(chosen.id),
      colour: hasValues && colour() === "advantage" ? "advantage" : undefined,
      pruned: showPruned.checked ? undefined : "off",
      labels: showLabels.checked === labelled ? undefined : showLabels.checked ? "on" : "off",
    };
  }

  function open(place) {
    const fits = (one, name) => !known(place[name]) || String(one[name]) === place[name];
    const named = trees.filter((one) => fits(one, "round") && fits(one, "case"));
    const found = known(place.round ?? place.case) ? named[(place.copy ?? 1) - 1] : first;
    const node = found?.nodes.find(({ id }) => String(id) === place.node);
    (hasValues && place.colour !== "advantage" ? byValue : byAdvantage).checked = true;
    showPruned.checked = place.pruned !== "off";
    showLabels.checked = known(place.labels) ? place.labels === "on" : labelled;
    slider.value = rounds.indexOf((found ?? first).round);
    showRound();
    menu.value = trees.indexOf(found ?? first);
    showTree(node);
    return known(known(place.node) ? node : found);
  }

  function onMove(control, event, move, gesture) {
    control.addEventListener(event, () => {
      move();
      remember("explorer", gesture);
    });
  }

  function stepRound(by) {
    slider.value = +slider.value + by;
    showRound();
    showTree();
  }

  byId("tree").addEventListener("keydown", (event) => {
    if (!event.key.startsWith("Arrow") || event.altKey) return;
    event.preventDefault();
    choose(neighbour(event.key) ?? chosen);
    drawn.get(chosen).button.focus();
    remember("explorer", "arrows");
  });
  onMove(slider, "input", () => stepRound(0), "round");
  onMove(byId("earlier"), "click", () => stepRound(-1), "round");
  onMove(byId("later"), "click", () => stepRound(1), "round");
  onMove(menu, "change", showTree);
  for (const control of [byId("colour"), showPruned, showLabels]) onMove(control, "change", draw);
  byId("to-details").addEventListener("click", () => byId("figures").scrollIntoView());
  addEventListener("resize", () => viewport.offsetWidth !== drawnWidth && draw());

  const hasValues = nodes.some((node) => known(node.value));
  const hasPruned = nodes.some((node) => !node.kept);
  const [byValue, byAdvantage] = byId("colour").elements;
  byValue.disabled = !hasValues;
  showPruned.parentElement.hidden = !hasPruned;
  byId("key").append(...keyTo(nodes, hasPruned));

  const first = mostVaried(trees);
  const labelled = first.nodes.length <= MOST_LABELLED;
  slider.max = rounds.length - 1;
  open({});
  views.set("explorer", { where, open });
}

/** A tree that branches has a mark at the front, where a narrow menu still shows it. */
function menuEntry({ case: id, truth, nodes }) {
  const paths = nodes.filter((node) => node.kept && !node.children.length).length;
  const pruned = nodes.filter((node) => !node.kept).length;
  const shape = plural(paths, "path") + (pruned ? `, ${pruned} pruned` : "");
  return (paths > 1 ? "◆ " : "") + [id, truth, shape].filter(Boolean).join(" · ");
}

/** The latest tree that both branched and pruned, or else did either: it has most to show. */
function mostVaried(trees) {
  const has = (tree, decision) => tree.nodes.some((node) => node.decision === decision);
  return (
    trees.findLast((tree) => has(tree, "branch") && has(tree, "prune")) ??
    trees.findLast((tree) => tree.nodes.some((node) => node.children.length > 1)) ??
    trees.at(-1)
  );
}

function keyTo(nodes, hasPruned) {
  const made = new Set(nodes.map((node) => node.decision));
  const entries = Object.entries(DECISIONS)
    .filter(([decision]) => made.has(decision))
    .map(([decision, { done, meaning }]) =>
      element("li", "", element("span", `mark ${decision}`), element("b", "", done), meaning),
    );
  if (hasPruned) entries.push(element("li", "", element("span", "swatch"), "a pruned reply"));
  return entries;
}

if (data.explorer.trees.length) startExplorer(data.explorer.trees);
