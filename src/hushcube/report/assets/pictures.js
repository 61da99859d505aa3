// From samples to colours: one band, three, a ratio or an MNF component.

const PANES = ["before", "after", "residual"];
// Where a sample has several flags, the first is the one shown.
const FLAG_COLOURS = {
  REPLACED: [255, 45, 149],
  FILLED: [61, 220, 132],
  SATURATED: [255, 210, 63],
  UNFILTERED: [255, 138, 31],
  DESTRIPED: [56, 182, 255],
};
const MASK_COLOUR = [150, 130, 255];
const MOST_VALUES_SORTED = 20_000;

/** For a choice of bands: its name, the bands that it draws on, and its channels in a part. */
const VIEWS = {
  band: ({ band }) => ({
    name: data.labels[band] + (data.bad[band] ? `: ${data.bad[band]}` : ""),
    bands: [band],
    channels: (part) => [readBand(part, band)],
  }),
  colour: () => ({
    name: `${data.colour.true ? "True" : "False"} colour: ${data.colour.bands.map((band) => data.labels[band]).join(", ")}`,
    bands: data.colour.bands,
    channels: (part) => data.colour.bands.map((band) => readBand(part, band)),
  }),
  ratio: ({ band, divisor }) => ({
    name: `${data.labels[band]} over ${data.labels[divisor]}`,
    bands: [band, divisor],
    channels(part) {
      const [top, bottom] = [readBand(part, band), readBand(part, divisor)];
      const divide = (when) => top[when].map((value, i) => value / bottom[when][i]);
      return [{ before: divide("before"), after: divide("after") }];
    },
  }),
  component({ component }) {
    const weights = data.components[component];
    const bands = allBands.filter((band) => weights[band] !== null);
    const channels = (part) => {
      const [before, after] = [new Float64Array(part.size), new Float64Array(part.size)];
      for (const band of bands) {
        const values = readBand(part, band);
        addScaled(before, values.before, data.origins[0][band], weights[band]);
        addScaled(after, values.after, data.origins[0][band], weights[band]);
      }
      return [{ before, after }];
    };
    return { name: `MNF component ${component}, in units of the noise`, bands, channels };
  },
};

function addScaled(sums, values, origin, weight) {
  for (let i = 0; i < sums.length; i++) sums[i] += (values[i] - origin) * weight;
  return sums;
}

/** Each pixel's bits of a layer, in any of the bands. */
function bitsIn(part, layer, bands) {
  const bits = new Uint8Array(part.size);
  for (const band of layer ? bands : []) {
    for (let i = 0; i < bits.length; i++) bits[i] |= layer[band * part.size + i];
  }
  return bits;
}

/** A view's values in every part, its scales, and the colours of the three panes. */
function makePicture(view, flaggedBands) {
  const parts = data.parts.map((part) => ({
    part,
    state: bitsIn(part, part.state, view.bands),
    flags: bitsIn(part, part.flags, flaggedBands),
    channels: view.channels(part).map(({ before, after }) => ({
      before,
      after,
      residual: addScaled(before.slice(), after, 0, -1),
    })),
  }));
  const rebuilt = view.bands.some((band) => data.rebuilt.includes(band));
  const scales = parts[0].channels.map((_, channel) => scaleOf(parts[0], channel, rebuilt));
  for (const drawn of parts) {
    // A rebuilt band had nothing to take away from.
    if (rebuilt) drawn.channels.forEach(({ residual }) => residual.fill(NaN));
    drawn.colours = Object.fromEntries(PANES.map((pane) => [pane, colourPane(drawn, pane, scales)]));
  }
  return { parts, scales };
}

/** One grey scale for before and after. It suits the result, but leaves room for noise that drowned it. */
function scaleOf({ channels, state }, channel, rebuilt) {
  const count = Math.min(state.length, MOST_VALUES_SORTED);
  const some = Array.from({ length: count }, (_, n) => Math.floor((n * state.length) / count)).filter((i) => !(state[i] & MASKED));
  const sorted = (pane, change = (value) => value) =>
    Float64Array.from(some, (i) => change(channels[channel][pane][i])).filter(Number.isFinite).sort();
  const share = (values, part) => values[Math.round(part * (values.length - 1))];
  const limits = (values) => (share(values, 0.01) < share(values, 0.99) ? [0.01, 0.99] : [0, 1]).map((p) => share(values, p) ?? 0);
  const [low, high] = limits(sorted("after"));
  const [noisyLow, noisyHigh] = rebuilt ? [low, high] : limits(sorted("before"));
  const [black, white] = [Math.min(low, low + (noisyLow - low) / 4), Math.max(high, high + (noisyHigh - high) / 4)];
  const room = white > black ? 0 : Math.abs(black) || 1;
  const sizes = sorted("residual", Math.abs);
  const limit = 1.2 * (share(sizes, 0.99) || sizes.at(-1) || 1);
  return { before: [black - room, white + room], after: [black - room, white + room], residual: [-limit, limit] };
}

/** A pixel's colour is one number: its red, green, blue and opacity as bytes, lowest first. */
const packColour = ([red, green, blue], opacity = 255) => red | (green << 8) | (blue << 16) | (opacity << 24);
const mix = (from, to, share) => from.map((value, channel) => value + (to[channel] - value) * share);
const ramp = (colourAt) => Uint32Array.from({ length: 256 }, (_, level) => packColour(colourAt(level)));
const GREYS = ramp((level) => [level, level, level]);
const PRIMARIES = [0, 1, 2].map((channel) => ramp((level) => [0, 1, 2].map((other) => (other === channel) * level)));
const DIVERGING = ramp((level) => {
  const place = (level / 255.001) * (data.diverging.length - 1);
  const [from, to] = data.diverging.slice(place);
  return mix(from, to, place % 1);
});
const flagNames = (flags) => Object.keys(FLAG_COLOURS).filter((name) => flags & data.flags[name]);
const FLAG_TINTS = Uint32Array.from({ length: 256 }, (_, flags) => packColour(FLAG_COLOURS[flagNames(flags)[0]] ?? []));

/** Missing pixels are clear and masked ones half so, which lets the hatching show. */
function colourPane({ channels, state, flags }, pane, scales) {
  const ramps = channels.length > 1 ? PRIMARIES : [pane === "residual" ? DIVERGING : GREYS];
  const colours = new Uint32Array(state.length);
  channels.forEach((values, channel) => addColour(colours, values[pane], scales[channel][pane], ramps[channel]));
  const [masked, flagged] = [packColour(MASK_COLOUR, 0), pane === "after"];
  for (let i = 0; i < colours.length; i++) {
    if (state[i] & MASKED && colours[i]) colours[i] = halfway(colours[i], masked) | (170 << 24);
    if (flagged && flags[i]) colours[i] = halfway(halfway(colours[i], FLAG_TINTS[flags[i]]), FLAG_TINTS[flags[i]]) | (255 << 24);
  }
  return colours;
}

function addColour(colours, values, [low, high], shades) {
  const gain = 255 / (high - low);
  for (let i = 0; i < colours.length; i++) {
    const level = (values[i] - low) * gain;
    if (!Number.isNaN(level)) colours[i] |= shades[level < 0 ? 0 : level > 255 ? 255 : (level + 0.5) | 0];
  }
}

/** The mean of two colours, without opacity. */
const halfway = (one, other) => ((one >> 1) & 0x7f7f7f) + ((other >> 1) & 0x7f7f7f);
