// The page's charts, and the words beside them.

// Nine in ten true values lie within this many standard deviations.
const INTERVAL = 1.645;
const titled = (name) => name[0].toUpperCase() + name.slice(1).toLowerCase();
const pixelName = (row, col) => `row ${row + data.corner[0]}, column ${col + data.corner[1]}`;

const positions = data.wavelengths ?? allBands;
const spacings = positions.map((value, i) => Math.abs(value - (positions[i - 1] ?? value)));
const usualSpacing = [...spacings].sort((a, b) => a - b)[Math.floor(0.9 * BANDS)];

function drawOverBands(id, band, options) {
  const units = data.wavelengthUnits && ` (${data.wavelengthUnits})`;
  drawChart(byId(id), {
    x: positions,
    xName: data.wavelengths ? `Wavelength${units}` : "Band",
    label: (i) => data.labels[i],
    mark: band,
    // Where bands were cut out of the file.
    breaks: (i) => spacings[i] > 4 * usualSpacing,
    pick: showBand,
    ...options,
  });
}

function describeSample(sample, band) {
  const value = (number) => (Number.isNaN(number) ? "no data" : format(number, data.steps[band]));
  const spread = Number.isNaN(sample.uncertainty)
    ? ""
    : ` ± ${format(sample.uncertainty, sample.uncertainty / 10)} (standard deviation)`;
  const remarks = [
    ...flagNames(sample.flags).map((name) => name.toLowerCase()),
    sample.state & MASKED && "masked and left alone",
    data.bad[band] && `band ${data.bad[band]}`,
    sample.offScale && "further out than this page can hold",
  ];
  const values = `before ${value(sample.before)}, after ${value(sample.after)}${spread}`;
  return [`${data.labels[band]}: ${values}`, ...remarks.filter(Boolean)].join("; ") + ".";
}

function drawSpectrum([row, col], band) {
  const held = locate(row, col);
  byId("spectra").hidden = !held;
  byId("not-held").hidden = Boolean(held);
  byId("pixel-name").textContent = `Spectrum at ${pixelName(row, col)}`;
  if (!held) {
    byId("reading").textContent = "The page does not hold this pixel.";
    byId("not-held").textContent =
      `Show the one that the overview draws here: ${pixelName(...shownFor(row, col))}`;
    return;
  }
  const samples = allBands.map((i) => readSample(held, i));
  byId("reading").textContent = describeSample(samples[band], band);
  // What a bad band holds is seldom on the scale of the others.
  const curve = (value, rebuiltToo = false) =>
    samples.map((sample, i) =>
      !data.bad[i] || (rebuiltToo && data.rebuilt.includes(i)) ? value(sample, i) : NaN,
    );
  const [before, after] = [curve(({ before }) => before), curve(({ after }) => after, true)];
  const removed = before.map((value, i) => value - after[i]);
  const margin = samples.map(({ uncertainty }) => INTERVAL * uncertainty);
  const interval = (y) =>
    held.part.uncertainty ? [{ name: "90 % interval", colour: "after", y, margin }] : [];
  const marks = (y) =>
    flagNames(samples.reduce((all, { flags }) => all | flags, 0) & ~data.flags.DESTRIPED).map(
      (name) => ({
        name: titled(name),
        colour: name,
        dots: true,
        y: samples.map(({ flags }, i) => (flags & data.flags[name] ? y(i) : NaN)),
      }),
    );
  const step = (i) => data.steps[i];
  drawOverBands("spectrum", band, {
    curves: [
      ...interval(after),
      { name: "Before", colour: "before", y: before, step, weight: 1.2 },
      { name: "After", colour: "after", y: after, step, weight: 1.8 },
      ...marks((i) => (Number.isNaN(before[i]) ? after[i] : before[i])),
    ],
  });
  const zero = curve(() => 0);
  drawOverBands("taken", band, {
    curves: [
      {
        name: "Twice the noise",
        colour: "soft",
        y: zero,
        margin: data.sigma.map((sigma) => 2 * sigma),
      },
      ...interval(zero),
      { name: "Removed", colour: "third", y: removed, step },
      ...marks((i) => removed[i]).map((dots) => ({ ...dots, name: "" })),
    ],
  });
}

/** For each flag, how many samples of each band have it among those that the page holds. */
function countFlags() {
  const counts = Object.fromEntries(
    Object.keys(FLAG_COLOURS).map((name) => [name, allBands.map(() => 0)]),
  );
  for (const { flags, size } of data.parts.filter((part) => part.flags)) {
    for (const band of allBands) {
      tally(flags.subarray(band * size, (band + 1) * size)).forEach((count, bits) => {
        if (count) for (const name of flagNames(bits)) counts[name][band] += count;
      });
    }
  }
  return counts;
}

function tally(bytes) {
  const counts = new Uint32Array(256);
  for (let i = 0; i < bytes.length; i++) counts[bytes[i]]++;
  return counts;
}

function drawFlags(counts, band) {
  const present = Object.keys(counts).filter((name) => counts[name].some(Boolean));
  const list = byId("flag-counts");
  list.replaceChildren();
  add(
    list,
    "b",
    {},
    `${data.labels[band]}${data.parts.length > 1 ? ", in the outlined windows" : ""}:`,
  );
  for (const name of present) {
    const entry = add(list, "span");
    add(entry, "i", { class: "dot", style: `background: var(--${name})` });
    entry.append(`${counts[name][band].toLocaleString("en")} ${name.toLowerCase()}`);
  }
  if (!present.length) add(list, "span", {}, "no flags in any band");
  const curves = present.map((name) => ({
    name: titled(name),
    colour: name,
    y: counts[name],
    step: () => 1,
  }));
  drawOverBands("flagged", band, { curves, include: [0, 1] });
}

function drawBands(band) {
  drawOverBands("noise", band, {
    log: true,
    curves: [
      { name: "Measured noise", colour: "before", y: data.sigma },
      { name: "Removed", colour: "after", y: data.removed },
    ],
  });
  drawOverBands("snr", band, {
    log: true,
    curves: [{ name: "SNR", colour: "third", y: data.snr }],
  });
  drawOverBands("neighbours", band, {
    include: [-0.2, 0.4],
    curves: [
      { name: "Down the columns", colour: "third", y: data.neighbours[0] },
      { name: "Along the rows", colour: "after", y: data.neighbours[1] },
    ],
  });
}

const MOST_PROFILE_POINTS = 4000;

function meanOf(values, state, first, stride, length) {
  let [sum, count] = [0, 0];
  for (let i = first; i < first + length * stride; i += stride) {
    if (state[i] & MASKED || !Number.isFinite(values[i])) continue;
    sum += values[i];
    count++;
  }
  return sum / count;
}

/** The mean of each row and of each column of one part of the picture. */
function drawProfiles({ part, state, channels: [values] }, name) {
  const scope = part.step > 1 ? `one pixel in ${part.step} each way` : part.name.toLowerCase();
  byId("profile-scope").textContent = `${name}; ${scope}`;
  const directions = [
    {
      id: "rows",
      line: "Row",
      first: data.corner[0] + part.top,
      lines: part.rows,
      length: part.cols,
      strides: [part.cols, 1],
    },
    {
      id: "cols",
      line: "Column",
      first: data.corner[1] + part.left,
      lines: part.cols,
      length: part.rows,
      strides: [1, part.cols],
    },
  ];
  for (const { id, line, first, lines, length, strides } of directions) {
    const every = Math.ceil(lines / MOST_PROFILE_POINTS);
    const shown = Array.from({ length: Math.ceil(lines / every) }, (_, n) => n * every);
    const x = shown.map((n) => first + n * part.step);
    const curves = ["before", "after"].map((when) => {
      const y = shown.map((n) => meanOf(values[when], state, n * strides[0], strides[1], length));
      return { name: titled(when), colour: when, y, step: (i) => Math.abs(y[i]) / 1e4 };
    });
    drawChart(byId(id), {
      x,
      xName: every > 1 ? `${line} (one in ${every})` : line,
      label: (i) => `${line} ${x[i]}`,
      curves,
    });
  }
}
