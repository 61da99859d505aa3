// Three panes that share one zoom and one position, moved by mouse, fingers or keys.

const LARGEST_PIXEL = 64;
// Around the scene, as ABGR. It hides the hatching behind the canvas.
const BACKDROP = 0xff15100b;

class Viewer {
  /** `pick(row, col)` hears of clicks, and `step(down, across)` of arrow keys. */
  constructor(canvases, { pick, step }) {
    Object.assign(this, { canvases, pick, step, zoom: 1, centre: [ROWS / 2, COLS / 2] });
    for (const canvas of Object.values(canvases)) this.listenTo(canvas);
  }

  /** The height and width of a pane. A phone shows only one. */
  get room() {
    const all = Object.values(this.canvases);
    return ["clientHeight", "clientWidth"].map((side) =>
      Math.max(1, ...all.map((canvas) => canvas[side])),
    );
  }

  get fitted() {
    return Math.min(this.room[0] / ROWS, this.room[1] / COLS);
  }

  /** The width of a pixel on the screen. */
  get scale() {
    return this.zoom * this.fitted;
  }

  /** From a place in a pane, as (down, across), to one in the cube. */
  toCube(place) {
    const { room, scale, centre } = this;
    return place.map((value, axis) => centre[axis] + (value - room[axis] / 2) / scale);
  }

  /** Zoom, and bring a place of the cube to a place in the pane, as far as the borders allow. */
  moveTo(inCube, zoom = this.zoom, inPane = this.room.map((side) => side / 2)) {
    this.zoom = Math.max(Math.min(zoom, LARGEST_PIXEL / this.fitted), 1);
    const { room, scale } = this;
    this.centre = [ROWS, COLS].map((length, axis) => {
      const half = Math.min(room[axis] / scale, length) / 2;
      const wanted = inCube[axis] - (inPane[axis] - room[axis] / 2) / scale;
      return clamp(wanted, half, length - half);
    });
    this.draw();
  }

  showWindow([top, bottom, left, right]) {
    const scale = Math.min(this.room[0] / (bottom - top), this.room[1] / (right - left));
    this.moveTo([(top + bottom) / 2, (left + right) / 2], scale / this.fitted);
  }

  /** Zoom on the chosen pixel. */
  zoomBy(factor) {
    this.moveTo(
      this.chosen.map((value) => value + 0.5),
      this.zoom * factor,
    );
  }

  /** Mark a pixel, and bring it into sight. */
  choose(pixel) {
    this.chosen = pixel;
    const middle = pixel.map((value) => value + 0.5);
    const [first, last] = [this.toCube([0, 0]), this.toCube(this.room)];
    const seen = middle.every(
      (value, axis) => value > first[axis] - 0.5 && value < last[axis] + 0.5,
    );
    this.moveTo(seen ? this.centre : middle);
  }

  draw() {
    const [height, width] = this.room.map((side) => Math.round(side * devicePixelRatio));
    const [origin, scale] = [this.toCube([0, 0]), this.scale * devicePixelRatio];
    for (const [pane, canvas] of Object.entries(this.canvases)) {
      if (!canvas.clientWidth) continue;
      Object.assign(canvas, { width, height });
      // Unless it is zoomed, a finger on the picture scrolls the page.
      canvas.classList.toggle("zoomed", this.zoom > 1);
      const image = new ImageData(width, height);
      new Uint32Array(image.data.buffer).fill(BACKDROP);
      for (const { part, colours } of this.picture.parts)
        paint(image, part, colours[pane], origin, scale);
      const pen = canvas.getContext("2d");
      pen.putImageData(image, 0, 0);
      const [y, x] = [0, 1].map((axis) => (value) => (value - origin[axis]) * scale);
      for (const { top, bottom, left, right } of data.parts.slice(1)) {
        outline(pen, x(left), y(top), x(right), y(bottom), "#ffd23f");
      }
      const [row, col] = this.chosen.map((value) => value + 0.5);
      const reach = Math.max(scale / 2, 5 * devicePixelRatio) + 2 * devicePixelRatio;
      outline(pen, x(col) - reach, y(row) - reach, x(col) + reach, y(row) + reach, "#5fe0d2");
    }
  }

  listenTo(canvas) {
    const pointers = new Map();
    let travelled = 0;
    const placeOf = ({ clientX, clientY }) => {
      const { top, left } = canvas.getBoundingClientRect();
      return [clientY - top, clientX - left];
    };
    // Where the pointers are on average, and how far apart.
    const grip = () => {
      const [first, second = first] = pointers.values();
      const middle = first.map((value, axis) => (value + second[axis]) / 2);
      return { middle, span: Math.hypot(first[0] - second[0], first[1] - second[1]) };
    };
    canvas.onpointerdown = (event) => {
      travelled = pointers.size ? Infinity : 0;
      pointers.set(event.pointerId, placeOf(event));
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!pointers.has(event.pointerId)) return;
      const was = grip();
      pointers.set(event.pointerId, placeOf(event));
      const now = grip();
      travelled += Math.hypot(now.middle[0] - was.middle[0], now.middle[1] - was.middle[1]);
      this.moveTo(this.toCube(was.middle), this.zoom * (now.span / was.span || 1), now.middle);
    };
    canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
    canvas.onpointerup = (event) => {
      const [row, col] = this.toCube(placeOf(event)).map(Math.floor);
      const inside = row >= 0 && row < ROWS && col >= 0 && col < COLS;
      // A press that hardly moves is a click.
      if (pointers.delete(event.pointerId) && travelled < 5 && inside) this.pick(row, col);
    };
    canvas.onwheel = (event) => {
      // The wheel scrolls the page until the picture is chosen. A touchpad's pinch sets ctrlKey.
      if (document.activeElement !== canvas && !event.ctrlKey) return;
      if (this.zoom === 1 && event.deltaY > 0 && !event.ctrlKey) return;
      event.preventDefault();
      this.moveTo(
        this.toCube(placeOf(event)),
        this.zoom * 2 ** (-event.deltaY / 200),
        placeOf(event),
      );
    };
    canvas.onkeydown = (event) => {
      const far = event.shiftKey ? 10 : 1;
      const action = {
        ArrowUp: () => this.step(-far, 0),
        ArrowDown: () => this.step(far, 0),
        ArrowLeft: () => this.step(0, -far),
        ArrowRight: () => this.step(0, far),
        "+": () => this.zoomBy(2),
        "=": () => this.zoomBy(2),
        "-": () => this.zoomBy(1 / 2),
        0: () => this.zoomBy(0),
      }[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    };
  }
}

/** Give each dot of the screen the colour of the pixel under it. Averaging would hide the noise. */
function paint(image, part, colours, origin, scale) {
  const under = (count, axis, first, end) =>
    Int32Array.from({ length: count }, (_, dot) => {
      const line = Math.floor(origin[axis] + (dot + 0.5) / scale);
      return line >= first && line < end ? Math.floor((line - first) / part.step) : -1;
    });
  const [rows, cols] = [
    under(image.height, 0, part.top, part.bottom),
    under(image.width, 1, part.left, part.right),
  ];
  const dots = new Uint32Array(image.data.buffer);
  rows.forEach((row, y) => {
    for (let x = 0; row >= 0 && x < cols.length; x++) {
      if (cols[x] >= 0) dots[y * cols.length + x] = colours[row * part.cols + cols[x]];
    }
  });
}

function outline(pen, left, top, right, bottom, colour) {
  for (const [strokeStyle, width] of [
    ["#000a", 3],
    [colour, 1.5],
  ]) {
    Object.assign(pen, { strokeStyle, lineWidth: width * devicePixelRatio });
    pen.strokeRect(left, top, right - left, bottom - top);
  }
}
