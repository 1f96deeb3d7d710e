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
  let tree, chosen, drawn, drawnWidth;

  function showRound() {
    const round = rounds[slider.value];
    byId("round-number").value = round;
    slider.setAttribute("aria-valuetext", round);
    const name = (one) => (one.truth ? `${one.case} · ${one.truth}` : one.case);
    fillMenu(
      menu,
      trees.flatMap((one, place) => (one.round === round ? [[place, name(one)]] : [])),
    );
  }

  function showTree() {
    tree = trees[menu.value];
    const replies = tree.nodes.filter((node) => node.above && node.kept);
    chosen = replies.find((node) => node.decision === "branch") ?? replies[0] ?? tree.nodes[0];
    const truth = tree.truth && element("span", "truth", "Truth: ", element("b", "", tree.truth));
    const opening = element("span", "", treeText(tree.nodes[0].observation).split("\n")[0]);
    byId("opening").replaceChildren(opening, truth || "");
    byId("opening").title = tree.truth ?? "";
    draw();
  }

  function draw() {
    const scale = scales[byId("colour").querySelector(":checked").value];
    const isShown = (node) => node.kept || showPruned.checked;
    drawnWidth = viewport.offsetWidth;
    const view = { isShown, labelled: showLabels.checked, scale, room: viewport.clientWidth };
    drawn = drawTree(byId("tree"), tree.nodes[0], view);
    for (const [node, { button }] of drawn) button.addEventListener("click", () => choose(node));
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

  byId("tree").addEventListener("keydown", (event) => {
    if (!event.key.startsWith("Arrow") || event.altKey) return;
    event.preventDefault();
    choose(neighbour(event.key) ?? chosen);
    drawn.get(chosen).button.focus();
  });
  slider.addEventListener("input", () => {
    showRound();
    showTree();
  });
  menu.addEventListener("change", showTree);
  for (const control of [byId("colour"), showPruned, showLabels])
    control.addEventListener("change", draw);
  addEventListener("resize", () => viewport.offsetWidth !== drawnWidth && draw());

  const hasValues = nodes.some((node) => known(node.value));
  const hasPruned = nodes.some((node) => !node.kept);
  const [byValue, byAdvantage] = byId("colour").elements;
  byValue.disabled = !hasValues;
  (hasValues ? byValue : byAdvantage).checked = true;
  showPruned.parentElement.hidden = !hasPruned;
  byId("key").append(...keyTo(nodes, hasPruned));

  const first = mostVaried(trees);
  showLabels.checked = first.nodes.length <= MOST_LABELLED;
  slider.max = rounds.length - 1;
  slider.value = rounds.indexOf(first.round);
  showRound();
  menu.value = trees.indexOf(first);
  showTree();
}

/** The latest tree that both branched and pruned, as it has the most to show. */
function mostVaried(trees) {
  const has = (tree, decision) => tree.nodes.some((node) => node.decision === decision);
  return trees.findLast((tree) => has(tree, "branch") && has(tree, "prune")) ?? trees.at(-1);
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
