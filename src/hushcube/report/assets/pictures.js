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
const MASK_OPACITY = 170;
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
    drawn.colours = Object.fromEntries(
      PANES.map((pane) => [pane, colourPane(drawn, pane, scales)]),
    );
  }
  return { parts, scales };
}

/** Before and after share a scale. It suits the result, with room for noise that drowned it. */
function scaleOf({ channels, state }, channel, rebuilt) {
  const { before, after, residual } = channels[channel];
  const [low, high] = usualRange(after, state);
  const [noisyLow, noisyHigh] = rebuilt ? [low, high] : usualRange(before, state);
  const black = Math.min(low, low + (noisyLow - low) / 4);
  const white = Math.max(high, high + (noisyHigh - high) / 4);
  const room = white > black ? 0 : Math.abs(black) || 1;
  const greys = [black - room, white + room];
  const limit = 1.3 * Math.max(...usualRange(residual, state).map(Math.abs)) || 1;
  return { before: greys, after: greys, residual: [-limit, limit] };
}

/** All but the extreme 1 % at each end, unless those are all that varies. */
function usualRange(values, state) {
  const count = Math.min(values.length, MOST_VALUES_SORTED);
  const sorted = Float64Array.from({ length: count }, (_, n) => {
    const pixel = Math.floor((n * values.length) / count);
    return state[pixel] & MASKED ? NaN : values[pixel];
  })
    .filter(Number.isFinite)
    .sort();
  const at = (share) => sorted[Math.round(share * (sorted.length - 1))] ?? 0;
  return at(0.01) < at(0.99) ? [at(0.01), at(0.99)] : [at(0), at(1)];
}

/** A pixel's colour is one number: its red, green, blue and opacity as bytes, lowest first. */
const packColour = ([red, green, blue]) => red | (green << 8) | (blue << 16) | (255 << 24);
const mix = (from, to, share) =>
  from.map((value, channel) => value + (to[channel] - value) * share);
const ramp = (colourAt) =>
  Uint32Array.from({ length: 256 }, (_, level) => packColour(colourAt(level)));
const GREYS = ramp((level) => [level, level, level]);
const PRIMARIES = [0, 1, 2].map((channel) =>
  ramp((level) => [0, 1, 2].map((other) => (other === channel) * level)),
);
const DIVERGING = ramp((level) => {
  const place = (level / 255.001) * (data.diverging.length - 1);
  const [from, to] = data.diverging.slice(place);
  return mix(from, to, place % 1);
});
const flagNames = (flags) => Object.keys(FLAG_COLOURS).filter((name) => flags & data.flags[name]);
const FLAG_TINTS = Uint32Array.from({ length: 256 }, (_, flags) =>
  packColour(FLAG_COLOURS[flagNames(flags)[0]] ?? []),
);

/** Missing pixels are clear and masked ones half so, which lets the hatching show. */
function colourPane({ channels, state, flags }, pane, scales) {
  const ramps = channels.length > 1 ? PRIMARIES : [pane === "residual" ? DIVERGING : GREYS];
  const colours = new Uint32Array(state.length);
  channels.forEach((values, channel) =>
    addColour(colours, values[pane], scales[channel][pane], ramps[channel]),
  );
  const maskTint = packColour(MASK_COLOUR);
  for (let i = 0; i < colours.length; i++) {
    if (state[i] & MASKED && colours[i]) colours[i] = halfway(colours[i], maskTint, MASK_OPACITY);
    if (!flags[i] || pane !== "after") continue;
    const tint = FLAG_TINTS[flags[i]];
    colours[i] = halfway(colours[i], tint);
    // Whole bands are destriped, and the scene should show through.
    if (flags[i] !== data.flags.DESTRIPED) colours[i] = halfway(colours[i], tint);
  }
  return colours;
}

function addColour(colours, values, [low, high], shades) {
  const gain = 255 / (high - low);
  for (let i = 0; i < colours.length; i++) {
    const level = (values[i] - low) * gain;
    if (!Number.isNaN(level)) colours[i] |= shades[(clamp(level, 0, 255) + 0.5) | 0];
  }
}

function halfway(one, other, opacity = 255) {
  return (((one >> 1) & 0x7f7f7f) + ((other >> 1) & 0x7f7f7f)) | (opacity << 24);
}
