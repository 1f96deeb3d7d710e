// All about one node: what the search decided there and why, its numbers, and its dialogue.

function reasonFor(node) {
  const replies = `${node.children.length} replies`;
  const unsure = known(node.uncertainty) ? `Uncertainty ${fixed(node.uncertainty)}` : "Uncertainty";
  const tau = known(node.tau) ? `the threshold τ = ${fixed(node.tau)}` : "the threshold τ";
  const ends = node.children.every((child) => child.terminal);
  return {
    branch: `${unsure} was above ${tau}, so all ${replies} were kept.`,
    prune: `${unsure} was not above ${tau}, so one of the ${replies} was kept, at random.`,
    bypass: `${unsure} was not above ${tau}, but a random share of such states keep all their replies.`,
    budget:
      "Only one reply was sampled, as more at each open state could have passed the leaf budget." +
      (ends ? " ATPO+ also samples only one on the last turn." : ""),
  }[node.decision];
}

/** Rows of a name, a number and its meaning. One without a number is left out. */
function numberTable(rows) {
  const lines = rows
    .filter(([, number]) => known(number))
    .map(([name, number, meaning, write = fixed]) =>
      element("tr", "", element("th", "", name), element("td", "", write(number)), element("td", "", meaning)),
    );
  return lines.length ? element("table", "numbers", element("tbody", "", ...lines)) : null;
}

function decisionBox(node) {
  const weight = (share) => +share.toFixed(2);
  const mix = known(node.alpha) ? `${weight(node.alpha)} U₁ + ${weight(1 - node.alpha)} U₂` : "the mix of U₁ and U₂";
  const variance = known(node.q_variance) ? ` (${fixed(node.q_variance, 3)})` : "";
  return element(
    "div",
    `decision ${node.decision}`,
    element("h4", "", element("span", `mark ${node.decision}`), `${DECISIONS[node.decision].done} here`),
    element("p", "", reasonFor(node)),
    numberTable([
      ["U₁", node.u1, "how far the value is from its replies' mean worth"],
      ["U₂", node.u2, `the variance of their worth${variance}, scaled by any earlier rounds`],
      ["U", node.uncertainty, mix],
    ]),
  );
}

function nodeNumbers(node) {
  const ofReply = (number) => (node.above ? number : null);
  const differs = known(node.target) && !(Math.abs(node.target - node.found) < 0.001);
  return numberTable([
    ["Value", node.value, "the reward expected from here on"],
    ["Belief", node.belief, "its part from answering now"],
    ["Return", node.found, "the mean reward found from here on"],
    ["Target", differs ? node.target : null, "what the algorithm took the return to be"],
    ["Reward", ofReply(node.reward), "paid for this reply"],
    ["Advantage", node.advantage, "above 0, training makes it likelier", signed],
    ["Price", node.price, known(node.source) ? `source of the result: ${node.source}` : "", String],
    ["Paths", node.visits, "kept dialogues through here", String],
  ]);
}

function dialogueTo(node) {
  return pathTo(node).flatMap((step) => {
    const [reply, response] = [treeText(step.reply), treeText(step.observation)];
    const own = step === node ? "own" : "";
    if (!step.above) return [message("Opening", own, response)];
    const said = message(`Doctor, turn ${step.depth}`, `doctor ${own}`, reply);
    return response ? [said, message(responder(response), own, response)] : [said];
  });
}

function describeNode(node) {
  const fate = known(node.advantage) ? "was still trained on" : "was not trained on";
  return [
    element(
      "h3",
      "",
      node.above ? `Turn ${node.depth}: ${ACTIONS[node.action].toLowerCase()}` : "The opening",
      known(node.correct) && verdict(node.correct),
    ),
    node.above && element("p", "gist", treeText(node.label)),
    !node.kept && element("p", "note", `This reply was pruned: it was not continued, and ${fate}.`),
    node.leaked && element("p", "note", "The made-up result named the diagnosis, and that part was removed."),
    node.decision && decisionBox(node),
    nodeNumbers(node),
    element("h4", "", "Dialogue"),
    element("div", "dialogue", ...dialogueTo(node)),
  ].filter(Boolean);
}
