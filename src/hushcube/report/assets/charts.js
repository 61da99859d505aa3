// Line charts in SVG, and numbers as text.

/** Enough digits to tell apart values that lie `step` from each other. */
function format(value, step = Math.abs(value) / 100) {
  if (value === 0 || !step) return "0";
  const size = Math.abs(value);
  const digits = Math.floor(Math.log10(size)) - Math.floor(Math.log10(step)) + 1;
  const rounded = Number(value.toPrecision(Math.min(Math.max(digits, 1), 15)));
  const text = size >= 1e7 || size < 1e-4 ? rounded.toExponential() : String(rounded);
  return text.replace("-", "−");
}

function add(parent, name, attributes = {}, text = "") {
  const drawn = name === "svg" || parent instanceof SVGElement;
  const node = drawn
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return parent.appendChild(node);
}

/** An axis around the values, with about `count` round ticks: `share` maps a value to 0..1. */
function axis(values, count, { log = false, margin = 0 } = {}) {
  const known = values.filter((value) => Number.isFinite(value) && (!log || value > 0));
  let low = known.reduce((a, b) => Math.min(a, b), known[0] ?? 0);
  let high = known.reduce((a, b) => Math.max(a, b), known[0] ?? 1);
  if (log && high > 20 * low && low > 0) {
    const [from, to] = [Math.log10(low) - 0.05, Math.log10(high) + 0.05];
    const ticks = [];
    for (let power = Math.floor(from); power <= to; power += Math.ceil((to - from) / count)) {
      for (const factor of to - from < 3 ? [1, 3] : [1]) ticks.push(factor * 10 ** power);
    }
    const share = (value) => (Math.log10(value) - from) / (to - from);
    const shown = ticks.filter((tick) => share(tick) >= 0 && share(tick) <= 1);
    return { share, ticks: shown.map((tick) => [tick, format(tick)]) };
  }
  // What could be drawn on a logarithmic axis is a size, and a size is judged from zero.
  if (log) low = 0;
  const flat = high - low <= 1e-12 * Math.abs(high);
  const room = flat ? Math.abs(high) / 10 || 1 : (high - low) * margin;
  [low, high] = [log ? 0 : low - room, high + room];
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step =
    power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= count * 1.3);
  const ticks = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++)
    ticks.push([n * step, format(n * step, step)]);
  return { share: (value) => (value - low) / (high - low), ticks };
}

/**
 * Draw curves of `x` into a box, at the box's own size.
 *
 * A curve is a line through `y`, or with `dots` its points alone, or with `margin` the area that
 * far either side of it. It breaks at missing values, and before each index that `breaks`.
 * `mark` is the index whose values the legend gives, under the name that `label` gives it.
 * `pick` hears of clicks.
 */
function drawChart(box, { x, xName, label, curves, log, include = [], mark, breaks, pick }) {
  box.replaceChildren();
  const legend = add(box, "div", { class: "legend" });
  const place = add(legend, "b", { class: "place" });
  const named = curves.filter(({ name }) => name);
  const readouts = named.map(({ name, colour, dots, margin }) => {
    const entry = add(legend, "span");
    add(entry, "i", {
      class: dots ? "dot" : margin ? "area" : "",
      style: `background: var(--${colour})`,
    });
    entry.append(name);
    return add(entry, "b");
  });
  const description = `${named.map(({ name }) => name).join(", ")} against ${xName}`;
  const svg = add(box, "svg", { role: "img", "aria-label": description });
  const { clientWidth: width, clientHeight: height } = svg;
  const reach = ({ y, margin }) =>
    margin ? y.flatMap((value, i) => [value - margin[i], value + margin[i]]) : y;
  const up = axis([...curves.flatMap(reach), ...include], height / 45, { log, margin: 0.05 });
  const left = 12 + 7 * Math.max(2, ...up.ticks.map(([, text]) => text.length));
  const [right, top, bottom] = [width - 14, 8, height - 36];
  const along = axis(x, Math.max((right - left) / 80, 2));
  const px = (value) => left + along.share(value) * (right - left);
  const py = (value) => bottom - up.share(value) * (bottom - top);
  const point = (i, value) => `${px(x[i]).toFixed(1)} ${py(value).toFixed(1)}`;

  for (const [value, text] of up.ticks) {
    add(svg, "path", { class: "grid", d: `M${left} ${py(value)}H${right}` });
    add(svg, "text", { x: left - 7, y: py(value) + 4, "text-anchor": "end" }, text);
  }
  for (const [value, text] of along.ticks) {
    add(svg, "text", { x: px(value), y: bottom + 16, "text-anchor": "middle" }, text);
  }
  add(svg, "text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, xName);
  for (const { y, colour, dots, margin, weight = 1.6 } of curves) {
    const drawn = (i) => Number.isFinite(py(y[i] ?? NaN) + (margin?.[i] ?? 0));
    const trace = (run) =>
      margin
        ? [
            ...run.map((i) => point(i, y[i] + margin[i])),
            ...run.reverse().map((i) => point(i, y[i] - margin[i])),
          ]
        : run.map((i) => point(i, y[i]));
    const d = runsOf(y.length, drawn, dots ? () => true : breaks).map(
      (run) => `M${trace(run).join("L")}h0.1`,
    );
    const paint = margin
      ? { fill: `var(--${colour})` }
      : { stroke: `var(--${colour})`, "stroke-width": dots ? 7 : weight };
    add(svg, "path", { class: margin ? "area" : dots ? "dots" : "curve", d: d.join(""), ...paint });
  }

  const cursor = add(svg, "path", { class: "mark" });
  const pointAt = (i) => {
    cursor.setAttribute("d", i === undefined ? "" : `M${px(x[i])} ${top}V${bottom}`);
    place.textContent = i === undefined ? "" : label(i);
    named.forEach(({ y, margin, dots, step }, n) => {
      const value = (margin ?? y)[i];
      readouts[n].textContent =
        Number.isFinite(value) && !dots ? ` ${margin ? "±" : ""}${format(value, step?.(i))}` : "";
    });
  };
  const under = (event) =>
    nearest(x, (value) => Math.abs(px(value) - event.clientX + svg.getBoundingClientRect().left));
  svg.onpointermove = (event) => pointAt(under(event));
  svg.onpointerleave = () => pointAt(mark);
  pointAt(mark);
  if (pick) {
    svg.classList.add("pickable");
    svg.onclick = (event) => pick(under(event));
  }
}

/** The unbroken runs of the indices that are drawn. */
function runsOf(count, drawn, breaks) {
  const runs = [];
  for (let i = 0; i < count; i++) {
    if (!drawn(i)) continue;
    if (runs.at(-1)?.at(-1) !== i - 1 || breaks?.(i)) runs.push([]);
    runs.at(-1).push(i);
  }
  return runs;
}

/** The index of the item at the least distance. */
function nearest(items, distance) {
  const distances = items.map(distance);
  return distances.reduce((best, value, i) => (value < distances[best] ? i : best), 0);
}
