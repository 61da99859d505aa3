// What the reader has chosen, and the controls that change it.

// In pixels.
const AROUND_FINDING = 30;

const choice = {
  view: "band",
  band: data.first,
  divisor: data.colour.bands.find((band) => band !== data.first) ?? data.first,
  component: data.weakComponent,
  flags: false,
  pane: "after",
  pixel: [0, 0],
};
const canvases = Object.fromEntries(PANES.map((pane) => [pane, byId(pane)]));
const viewer = new Viewer(canvases, {
  pick: (row, col) => choose({ pixel: [row, col] }),
  step: stepPixel,
});
let flagCounts;

function choose(change) {
  Object.assign(choice, change);
  const { band, pixel } = choice;
  const view = VIEWS[choice.view](choice);
  showControls();
  if (!viewer.picture || Object.keys(change).some((key) => key !== "pixel" && key !== "pane")) {
    viewer.picture = makePicture(view, choice.flags ? [band] : []);
    showScales(view);
  }
  viewer.choose(pixel);
  drawSpectrum(pixel, band);
  drawBands(band);
  if (flagCounts) drawFlags(flagCounts, band);
  const part = locate(...pixel)?.part ?? data.parts[0];
  drawProfiles(
    viewer.picture.parts.find((drawn) => drawn.part === part),
    choice.view === "colour" ? data.labels[view.bands[0]] : view.name,
  );
}

function showBand(band) {
  choose({ band, view: choice.view === "ratio" ? "ratio" : "band" });
}

function showControls() {
  const { view, band, divisor, component, pane, pixel } = choice;
  const [row, col] = pixel.map((value, axis) => value + data.corner[axis]);
  const wavelength = data.wavelengths?.[band] ?? "";
  const values = { view, band, slider: band, wavelength, divisor, component, row, col };
  for (const [id, value] of Object.entries(values)) byId(id).value = value;
  byId("slider").setAttribute("aria-valuetext", data.labels[band]);
  byId("divisor").parentNode.hidden = view !== "ratio";
  byId("component").parentNode.hidden = view !== "component";
  byId("flag-counts").hidden = !choice.flags;
  byId("panes").dataset.shown = pane;
  for (const button of byId("pane-switch").children) {
    button.setAttribute("aria-pressed", button.value === pane);
  }
}

function showScales(view) {
  byId("view-name").textContent = view.name;
  const { scales } = viewer.picture;
  for (const pane of PANES) {
    const [low, high] = scales[0][pane];
    const caption = byId(`${pane}-scale`);
    caption.style.visibility = scales.length > 1 ? "hidden" : "";
    caption.firstElementChild.textContent = format(low, (high - low) / 100);
    caption.lastElementChild.textContent = format(high, (high - low) / 100);
  }
  const { band } = choice;
  const step = data.steps[band];
  const closely = data.whole && step === 1 ? "exactly" : `to within ${format(step / 2, step / 20)}`;
  byId("precision").textContent = `The page holds the values of band ${band} ${closely}.`;
}

/** Move the chosen pixel; where only the overview is held, by the overview's pixels. */
function stepPixel(down, across) {
  const moved = ([row, col], step) => [
    clamp(row + down * step, 0, ROWS - 1),
    clamp(col + across * step, 0, COLS - 1),
  ];
  const near = moved(choice.pixel, 1);
  const far = shownFor(...moved(shownFor(...choice.pixel), data.parts[0].step));
  choose({ pixel: locate(...near) ? near : far });
}

/** A pixel with data near the middle of a part. */
function middleOf({ top, left, step, rows, cols, size, state }) {
  const middle = Math.floor(rows / 2) * cols + Math.floor(cols / 2);
  const states = state.subarray(data.first * size, (data.first + 1) * size);
  const candidates = [states.indexOf(0, middle), states.lastIndexOf(0), middle];
  const pixel = candidates.find((found) => found >= 0);
  return [top + step * Math.floor(pixel / cols), left + step * (pixel % cols)];
}

/** A number that is out of range is refused where it was typed, and never replaced by another. */
function onNumber(id, [min, max], use) {
  const input = Object.assign(byId(id), { min, max });
  input.onchange = () => input.reportValidity() && use(input.valueAsNumber);
}

function wireNumbers() {
  const [top, left] = data.corner;
  const shortest = Math.floor(Math.min(...positions) - usualSpacing);
  const longest = Math.ceil(Math.max(...positions) + usualSpacing);
  const bandAt = (wavelength) => nearest(positions, (value) => Math.abs(value - wavelength));
  const goTo = (row, col) => choose({ pixel: [row, col] });
  onNumber("band", [0, BANDS - 1], showBand);
  onNumber("slider", [0, BANDS - 1], showBand);
  byId("slider").oninput = byId("slider").onchange;
  onNumber("wavelength", [shortest, longest], (wavelength) => showBand(bandAt(wavelength)));
  onNumber("divisor", [0, BANDS - 1], (divisor) => choose({ divisor }));
  onNumber("component", [0, data.components.length - 1], (component) => choose({ component }));
  onNumber("row", [top, top + ROWS - 1], (row) => goTo(row - top, choice.pixel[1]));
  onNumber("col", [left, left + COLS - 1], (col) => goTo(choice.pixel[0], col - left));
}

function wireSwitches() {
  byId("view").onchange = ({ target }) => choose({ view: target.value });
  byId("overlay").onchange = ({ target }) => choose({ flags: target.checked, pane: "after" });
  byId("zoom-in").onclick = () => viewer.zoomBy(2);
  byId("zoom-out").onclick = () => viewer.zoomBy(1 / 2);
  for (const button of byId("pane-switch").children) {
    button.onclick = () => choose({ pane: button.value });
  }
  byId("panes").onkeydown = (event) => {
    const move = { PageUp: -1, PageDown: 1 }[event.key];
    if (!move) return;
    event.preventDefault();
    showBand(clamp(choice.band + move, 0, BANDS - 1));
  };
}

function wireLinks() {
  byId("not-held").onclick = () => {
    choose({ pixel: shownFor(...choice.pixel) });
    canvases[choice.pane].focus();
  };
  for (const part of data.parts) {
    add(byId("parts"), "button", { type: "button" }, part.name).onclick = () => {
      if (part !== data.parts[0]) choose({ pixel: middleOf(part) });
      viewer.showWindow(part.window);
    };
  }
  for (const link of document.querySelectorAll("[data-band]")) {
    link.onclick = () => showFinding(Number(link.dataset.band), JSON.parse(link.dataset.pixel));
  }
}

function showFinding(band, pixel) {
  choose({ view: "band", band });
  if (pixel) {
    choose({ pixel, pane: "residual" });
    viewer.showWindow(pixel.flatMap((line) => [line - AROUND_FINDING, line + AROUND_FINDING]));
  }
  byId("viewer").scrollIntoView();
  canvases[choice.pane].focus({ preventScroll: true });
}

async function start() {
  await unpackParts();
  for (const [name, colour] of Object.entries(FLAG_COLOURS)) {
    document.documentElement.style.setProperty(`--${name}`, `rgb(${colour})`);
  }
  if (data.parts.some((part) => part.flags)) flagCounts = countFlags();
  wireNumbers();
  wireSwitches();
  wireLinks();
  addEventListener("resize", () => choose({}));
  choose({ pixel: middleOf(data.parts[0]) });
  byId("viewer").setAttribute("aria-busy", false);
}

start();
