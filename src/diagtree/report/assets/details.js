// All about one node: what the search decided there and why, its numbers, and its dialogue.

function reasonFor(node) {
  const replies = `${node.children.length} replies`;
  if (known(node.log_belief) && !known(node.uncertainty) && node.children.length > 1) {
    const kept = node.decision === "branch" ? "all were kept" : "one was kept, at random";
    return `This state had a share of the round's budget, so it got ${replies}, and ${kept}.`;
  }
  const unsure = known(node.uncertainty) ? `Uncertainty ${fixed(node.uncertainty)}` : "Uncertainty";
  const tau = known(node.tau) ? `τ\u00a0=\u00a0${fixed(node.tau)}` : "the threshold τ";
  return {
    branch: `${unsure} was above ${tau}, so all ${replies} were kept.`,
    prune: `${unsure} was not above ${tau}, so one of the ${replies} was kept, at random.`,
    bypass: `${unsure} was not above ${tau}, but a random share of such states keep all their replies.`,
    budget: "Only one reply was sampled, as more at each open state could have passed the leaf budget.",
    last_turn: "Only one reply was sampled, as on the last turn there is nothing to look ahead to.",
  }[node.decision];
}

/** Rows of a name, a number and its meaning. One without a number is left out. */
function numberTable(rows) {
  const lines = rows
    .filter(([, number]) => known(number))
    .map(([name, number, meaning, write = fixed]) =>
      element(
        "tr",
        "",
        element("th", "", name),
        element("td", "", write(number)),
        element("td", "", meaning),
      ),
    );
  return lines.length ? element("table", "numbers", element("tbody", "", ...lines)) : null;
}

function decisionBox(node) {
  const weight = (share) => +share.toFixed(2);
  const mix = known(node.alpha)
    ? `${weight(node.alpha)} U₁ + ${weight(1 - node.alpha)} U₂`
    : "a mix of U₁ and U₂";
  const variance = known(node.q_variance) ? ` (${fixed(node.q_variance, 3)})` : "";
  // Until a round has ended there is nothing to compare the variance with.
  const scaled = node.u2 === node.q_variance ? "" : " as a z-score: below 0 is less than usual";
  return element(
    "div",
    `decision ${node.decision}`,
    element(
      "h4",
      "",
      element("span", `mark ${node.decision}`),
      `${DECISIONS[node.decision].done} from here`,
    ),
    element("p", "", reasonFor(node)),
    numberTable([
      ["U₁", node.u1, "the value's gap from the replies' mean Q (reward + value)"],
      ["U₂", node.u2, `the variance of Q${variance}${scaled}`],
      ["U", node.uncertainty, `the uncertainty: ${mix}`],
    ]),
  );
}

/** For a node without a decision. */
function fateBox(node) {
  const box = (title, text) =>
    element("div", "decision", element("h4", "", title), element("p", "", text));
  if (!node.kept) {
    const trained = known(node.advantage) ? "It was still trained on." : "It was not trained on.";
    const why =
      node.above.decision === "prune"
        ? `It was dropped by chance, not for its quality. At node ${node.above.id}: ` +
          reasonFor(node.above)
        : "The search went on with another reply.";
    return box("A pruned reply", `${why} ${trained}`);
  }
  if (node.terminal) {
    const earned = pathTo(node).reduce((sum, step) => sum + step.reward, 0);
    return box(
      "An ending",
      `This consultation took ${plural(node.depth, "turn")}, and earned ${fixed(earned)} in all.`,
    );
  }
  const kept = node.children.filter((child) => child.kept).length;
  return box("The next turn", `Replies sampled from here: ${node.children.length}. Kept: ${kept}.`);
}

function effectOf(advantage) {
  if (Math.abs(advantage) < 0.005) return "about 0, so training hardly moves this reply";
  return advantage > 0
    ? "above 0, so training makes this reply likelier"
    : "below 0, so training makes this reply less likely";
}

function nodeNumbers(node) {
  const differs = known(node.target) && !(Math.abs(node.target - node.found) < 0.001);
  return numberTable([
    ["Value", node.value, "the reward expected from here on"],
    ["Belief", node.belief, "the part of it from answering now"],
    ["Return", node.found, `the mean reward then found, on ${plural(node.visits ?? 1, "path")}`],
    ["Target", differs ? node.target : null, "the algorithm's estimate of the return"],
    ["Reward", node.above && node.reward, "paid for this reply"],
    ["Advantage", node.advantage, effectOf(node.advantage), signed],
    [
      "Price",
      node.price,
      `source: ${node.source}${node.leaked ? ", with a leak removed" : ""}`,
      String,
    ],
  ]);
}

function dialogueTo(node) {
  return pathTo(node).flatMap((step) => {
    const [reply, response] = [treeText(step.reply), treeText(step.observation)];
    const own = step === node ? "own" : "";
    if (!step.above) return [message("Opening", own, response)];
    const said = message(`Doctor, turn ${step.depth}`, `doctor ${own}`, reply);
    return response ? [said, message(RESPONDERS[step.responder], own, response)] : [said];
  });
}

function describeNode(node, figures, dialogue) {
  figures.replaceChildren(
    node.decision ? decisionBox(node) : fateBox(node),
    nodeNumbers(node) ?? "",
  );
  const title = `Node ${node.id}: ${node.above ? `dialogue to turn ${node.depth}` : "the opening"}`;
  dialogue.replaceChildren(
    element("h3", "", title, known(node.correct) && verdict(node.correct)),
    element("div", "dialogue", ...dialogueTo(node)),
  );
  dialogue.scrollTop = dialogue.querySelector(".own").offsetTop - dialogue.clientHeight / 4;
}
