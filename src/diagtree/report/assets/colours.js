// Colour scales. They vary in lightness, or from orange to blue, and so need no red or green.

const MEASURES = {
  value: {
    stops: [
      [255, 250, 214],
      [199, 233, 180],
      [110, 198, 189],
      [32, 135, 186],
      [31, 58, 138],
    ],
    of: (node) => (node.terminal ? node.reward : node.value),
    range: (low, high) => [low, high],
    write: fixed,
    meaning: "Value of the state; at an ending, its reward",
  },
  advantage: {
    stops: [
      [176, 84, 8],
      [247, 184, 108],
      [246, 246, 244],
      [140, 186, 226],
      [24, 88, 166],
    ],
    of: (node) => node.advantage,
    range: (low, high) => [-Math.max(-low, high), Math.max(-low, high)],
    write: signed,
    meaning: "Advantage: training makes blue replies likelier",
  },
};

/** One scale for the whole run, so that rounds can be compared. Outliers take its end colours. */
function colourScale(measure, nodes) {
  const numbers = Float64Array.from(nodes.map(measure.of).filter(known)).sort();
  const tail = Math.floor(numbers.length * 0.02);
  const [low, high] = measure.range(numbers[tail] ?? 0, numbers.at(-1 - tail) ?? 0);
  const { stops } = measure;
  const css = (channels) => `rgb(${channels.map(Math.round).join(" ")})`;

  function colours(number) {
    const share = high > low ? Math.min(Math.max((number - low) / (high - low), 0), 1) : 0.5;
    const at = share * (stops.length - 1);
    const stop = Math.min(Math.floor(at), stops.length - 2);
    const mix = stops[stop].map(
      (channel, i) => channel + (at - stop) * (stops[stop + 1][i] - channel),
    );
    const [red, green, blue] = mix.map((channel) => (channel / 255) ** 2.2);
    const dark = 0.2126 * red + 0.7152 * green + 0.0722 * blue < 0.23;
    return { fill: css(mix), ink: dark ? "#fff" : "#0d1520" };
  }

  function legend() {
    const ramp = element("span", "ramp");
    ramp.style.background = `linear-gradient(to right, ${stops.map(css).join()})`;
    const from = (numbers[0] < low ? "≤ " : "") + measure.write(low);
    const to = (numbers.at(-1) > high ? "≥ " : "") + measure.write(high);
    return [from, ramp, to, element("span", "meaning", measure.meaning)];
  }

  return { ...measure, colours, legend };
}
