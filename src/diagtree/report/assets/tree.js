// Laying out and drawing one tree, with a column for each turn.

const treeText = reader(data.explorer);
const ACTIONS = {
  opening: "Opening",
  ask: "Ask",
  order: "Order",
  treat: "Treat",
  answer: "Answer",
  unread: "No action",
};
const BY_THRESHOLD = data.explorer.trees.some((tree) =>
  tree.nodes.some((node) => known(node.uncertainty)),
);
const DECISIONS = {
  branch: { done: "Branched", meaning: `${BY_THRESHOLD ? "U > τ: " : ""}all kept` },
  prune: { done: "Pruned", meaning: `${BY_THRESHOLD ? "U ≤ τ: " : ""}one kept at random` },
  bypass: { done: "Bypassed", meaning: "all kept by chance" },
  budget: { done: "One reply", meaning: "leaf budget spent" },
  last_turn: { done: "Last turn", meaning: "one reply" },
};
// In pixels. A column is between `narrowest` and `widest`, as the window allows.
const SIZES = {
  labelled: { height: 54, gap: 8, caption: 15, link: 40, root: 78, narrowest: 160, widest: 260 },
  bare: { height: 8, gap: 2, caption: 0, link: 38, root: 24, narrowest: 62, widest: 150 },
};
const MARGIN = { top: 34, side: 16 };

/** Gives each node its `id`, `above`, `children` and `depth`. */
function linkNodes(tree) {
  for (const [id, node] of tree.nodes.entries()) {
    node.id = id;
    node.above = tree.nodes[node.parent];
    node.children = [];
    node.depth = node.above ? node.above.depth + 1 : 0;
    node.above?.children.push(node);
  }
}

const nameOf = (node) => `Node ${node.id}, ${ACTIONS[node.action]}: ${treeText(node.label)}`;
const pathTo = (node) => (node ? [...pathTo(node.above), node] : []);

/** Packs subtrees as closely as their outlines allow, and gives the top of each shown node. */
function layOut(root, isShown, size) {
  const offsets = new Map();

  // For each depth from the node's own, how far its subtree reaches above and below the node's top.
  function outline(node) {
    const children = node.children.filter(isShown);
    const below = [];
    for (const child of children) {
      const own = outline(child);
      const clearances = own.slice(0, below.length).map(([top], i) => below[i][1] + size.gap - top);
      const shift = Math.max(0, ...clearances);
      own.forEach(
        ([top, bottom], i) => (below[i] = [below[i]?.[0] ?? top + shift, bottom + shift]),
      );
      offsets.set(child, shift);
    }
    const middle = children.length ? offsets.get(children.at(-1)) / 2 : 0;
    for (const child of children) offsets.set(child, offsets.get(child) - middle);
    const height = size.height + (known(node.uncertainty) ? size.caption : 0);
    return [[0, height], ...below.map(([top, bottom]) => [top - middle, bottom - middle])];
  }

  const reach = outline(root);
  const highest = Math.min(...reach.map(([top]) => top));
  const tops = new Map([[root, MARGIN.top - highest]]);
  for (const [node, top] of tops) {
    for (const child of node.children.filter(isShown)) tops.set(child, top + offsets.get(child));
  }
  const height =
    MARGIN.top - highest + Math.max(...reach.map(([, bottom]) => bottom)) + MARGIN.side;
  return { tops, height, turns: reach.length - 1 };
}

function placed(made, left, top, width, height) {
  for (const [name, pixels] of Object.entries({ left, top, width, height })) {
    if (known(pixels)) made.style[name] = `${pixels}px`;
  }
  return made;
}

function nodeButton(node, scale) {
  const number = scale.of(node);
  const written = known(number) ? scale.write(number) : "";
  const ending = known(node.correct) ? (node.correct ? "right" : "wrong") : "";
  const label = treeText(node.label);
  const action = ACTIONS[node.action] + ({ right: " ✓", wrong: " ✗" }[ending] ?? "");
  const button = element(
    "button",
    `node ${node.kept ? "kept" : "pruned"} ${node.action} ${ending}`,
    element("span", "action", action),
    element("span", "number", written),
    node.above && element("span", "label", element("span", "id", `#${node.id} `), label),
  );
  const about = [nameOf(node), ending, !node.kept && "pruned", written];
  button.title = about.filter(Boolean).join(", ");
  button.setAttribute("aria-label", button.title);
  if (known(number)) {
    const { fill, ink } = scale.colours(number);
    button.style.setProperty("--fill", fill);
    button.style.setProperty("--on-fill", ink);
  }
  return button;
}

function comparison(node) {
  const against = known(node.tau) ? ` ${node.decision === "branch" ? ">" : "≤"} τ` : "";
  return `U ${fixed(node.uncertainty)}${against}`;
}

/** Draws into `canvas`, and gives each shown node's button and the edge that leads to it. */
function drawTree(canvas, root, { isShown, labelled, scale, room }) {
  const size = labelled ? SIZES.labelled : SIZES.bare;
  const { tops, height, turns } = layOut(root, isShown, size);
  const free = Math.floor((room - 2 * MARGIN.side - size.root) / Math.max(turns, 1));
  const column = Math.min(Math.max(free, size.narrowest), size.widest);
  const rightOf = (depth) => MARGIN.side + size.root + depth * column;
  const widthAt = (depth) => (depth ? column - size.link : size.root);
  const leftOf = (depth) => rightOf(depth) - widthAt(depth);
  const middleOf = (node) => tops.get(node) + size.height / 2;
  const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);

  function edgeTo(node) {
    const [from, to] = [rightOf(node.depth - 1), leftOf(node.depth)];
    const [fork, start, end] = [from + 12, middleOf(node.above), middleOf(node)];
    const bend = (fork + to) / 2;
    const edge = svg("path");
    edge.setAttribute(
      "d",
      `M${from} ${start}H${fork}C${bend} ${start} ${bend} ${end} ${to} ${end}`,
    );
    edge.classList.add(node.kept ? "kept" : "pruned");
    return edge;
  }

  const [edges, headings] = [svg("svg"), element("div", "turns")];
  canvas.className = labelled ? "labelled" : "bare";
  placed(canvas, null, null, rightOf(turns) + MARGIN.side, height).replaceChildren(edges, headings);
  for (let turn = 1; turn <= turns; turn++) {
    headings.append(placed(element("span", "", `Turn ${turn}`), leftOf(turn)));
  }
  const drawn = new Map();
  for (const [node, top] of tops) {
    const left = leftOf(node.depth);
    const button = placed(nodeButton(node, scale), left, top, widthAt(node.depth), size.height);
    const edge = node.above && edges.appendChild(edgeTo(node));
    canvas.append(button);
    drawn.set(node, { button, edge });
    if (node.decision) {
      const mark = element("span", `mark ${node.decision}`);
      mark.title = `${DECISIONS[node.decision].done}: ${DECISIONS[node.decision].meaning}`;
      canvas.append(placed(mark, rightOf(node.depth) + 11, middleOf(node)));
    }
    if (labelled && known(node.uncertainty)) {
      const caption = element("span", `caption ${node.decision}`, comparison(node));
      canvas.append(placed(caption, left, top + size.height + 4, widthAt(node.depth)));
    }
  }
  return drawn;
}
