// The samples that the page holds, as encoding.py packed them. Rows and columns are the cube's.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [ROWS, COLS, BANDS] = data.shape;
const { MASKED, NONE_BEFORE, NONE_AFTER } = data.states;
const allBands = [...Array(BANDS).keys()];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Each part gains its layers, which hold the code of a band's pixel at `band * size + pixel`. */
async function unpackParts() {
  const packed = byId("packed").content.children;
  for (const [number, part] of data.parts.entries()) {
    const [top, bottom, left, right] = part.window;
    const [rows, cols] = [bottom - top, right - left].map((side) => Math.ceil(side / part.step));
    Object.assign(part, { top, bottom, left, right, rows, cols, size: rows * cols });
    let first = 0;
    for (const strip of packed[number].children) {
      const layers = await Promise.all(
        [...strip.children].map(async (p) => [p.title, await inflate(p.textContent)]),
      );
      const pixels = Object.fromEntries(layers).state.length / BANDS;
      for (const [name, bytes] of layers) {
        const plain = name === "state" || name === "flags";
        part[name] ??= new (plain ? Uint8Array : Int32Array)(BANDS * part.size);
        const lines = plain ? plainLines(bytes, pixels) : predictedLines(bytes, pixels);
        for (const band of allBands) part[name].set(lines.next().value, band * part.size + first);
      }
      first += pixels;
    }
  }
  byId("packed").remove();
}

async function inflate(text) {
  const bytes = Uint8Array.fromBase64?.(text) ?? fromBase64(text);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** For browsers from before 2025. */
function fromBase64(text) {
  const characters = atob(text);
  return new Uint8Array(characters.length).map((_, i) => characters.charCodeAt(i));
}

function* plainLines(bytes, pixels) {
  for (const band of allBands) yield bytes.subarray(band * pixels, (band + 1) * pixels);
}

/** The inverse of `_predicted`, one band at a time. Each line begins with a 0 for its first pixel's left. */
function* predictedLines(bytes, pixels) {
  const weights = new Int16Array(bytes.buffer, 0, 6 * BANDS);
  const errors = bytes.subarray(weights.byteLength);
  const lines = Array.from({ length: 4 }, () => new Int32Array(pixels + 1));
  for (const band of allBands) {
    lines.unshift(lines.pop().fill(0));
    for (
      let start = band * pixels, shift = 0;
      start < errors.length;
      start += BANDS * pixels, shift += 8
    ) {
      addByte(lines[0], errors.subarray(start, start + pixels), shift);
    }
    addPrediction(lines, weights.subarray(6 * band), data.code.weightBits);
    yield lines[0].subarray(1);
  }
}

function addByte(line, bytes, shift) {
  for (let i = 0; i < bytes.length; i++) line[i + 1] |= bytes[i] << shift;
}

function addPrediction([line, one, two, three], [a, b, c, d, e, f], bits) {
  const { imul } = Math;
  for (let i = 1; i < line.length; i++) {
    const fromBands = (imul(a, one[i]) + imul(b, two[i]) + imul(c, three[i])) | 0;
    const fromLeft = (imul(d, line[i - 1]) + imul(e, one[i - 1]) + imul(f, two[i - 1])) | 0;
    const error = (line[i] >>> 1) ^ -(line[i] & 1);
    line[i] = error + ((fromBands + fromLeft + (1 << (bits - 1))) >> bits);
  }
}

/** One band of a part in the cube's units, with NaN where it has no value. */
function readBand(part, band, first = 0, count = part.size) {
  const [before, after] = [new Float64Array(count), new Float64Array(count)];
  const [step, beforeOrigin, afterOrigin] = [
    data.steps[band],
    data.origins[0][band],
    data.origins[1][band],
  ];
  const { state, after: codes, residual } = part;
  for (let i = 0, at = band * part.size + first; i < count; i++, at++) {
    before[i] = state[at] & NONE_BEFORE ? NaN : beforeOrigin + step * (codes[at] + residual[at]);
    after[i] = state[at] & NONE_AFTER ? NaN : afterOrigin + step * codes[at];
  }
  return { before, after };
}

/** All that is known of one sample. A value that is `offScale` lies further out than it says. */
function readSample({ part, pixel }, band) {
  const {
    before: [before],
    after: [after],
  } = readBand(part, band, pixel, 1);
  const at = band * part.size + pixel;
  const { perOctave, unitCode, offScale } = data.code;
  const level = part.uncertainty?.[at];
  return {
    before,
    after,
    uncertainty: level ? data.units[band] * 2 ** ((level - unitCode) / perOctave) : NaN,
    state: part.state[at],
    flags: part.flags?.[at] ?? 0,
    offScale: [part.after[at], part.after[at] + part.residual[at]].some(
      (code) => Math.abs(code) >= offScale,
    ),
  };
}

/** The part that holds this very pixel, and its place there; undefined if none does. */
function locate(row, col) {
  const part = data.parts.findLast(
    ({ top, bottom, left, right, step }) =>
      row >= top &&
      row < bottom &&
      col >= left &&
      col < right &&
      row % step === 0 &&
      col % step === 0,
  );
  return part && { part, pixel: ((row - part.top) * part.cols + col - part.left) / part.step };
}

/** The pixel that the overview shows in place of this one. */
function shownFor(row, col) {
  const { step } = data.parts[0];
  return [row - (row % step), col - (col % step)];
}
