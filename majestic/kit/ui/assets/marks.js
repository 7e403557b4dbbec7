// A figure's traces on a canvas, for sketch.js. `at` holds the two axes' scales, to pixels.
const LINE_EM = 1.3;
const DASHES = { dot: [1, 1], dash: [3, 3], longdash: [5, 5], dashdot: [3, 1, 1, 1], longdashdot: [5, 2, 1, 2] };
const SIDES = { left: -1, right: 1, top: -1, bottom: 1 };
// The distance of each corner from the centre, clockwise from the top, in radii.
const OUTLINES = {
  diamond: Array(4).fill(1.3),
  star: Array(5).fill([1.4, 0.535]).flat(),
  x: Array(4).fill([0.57, 1.27, 1.27]).flat(),
};

const nth = (option, i) => (Array.isArray(option) ? option[i] : option);
const sideOf = (position, ...words) => SIDES[words.find((word) => position.includes(word))] ?? 0;

// The inverse of `plain` in charts/chart.py, and then of the title's own markup.
const ENTITIES = { "&lt;": "<", "&gt;": ">", "&amp;": "&", "&#123;": "{", "&#36;": "$" };
const bare = (markup) => markup.replace(/<[^>]*>/g, "").replace(/&[#\w]+;/g, (code) => ENTITIES[code] ?? code);

// Setting a font has the browser restyle the page, even if it is the same one.
function setFont(pen, font) {
  if (pen.fontSet !== font) pen.font = `${(pen.fontSet = font)} ${pen.family}`;
}

function widthOf(pen, markup, size) {
  setFont(pen, `${size}px`);
  return Math.max(...markup.split("<br>").map((line) => pen.measureText(bare(line)).width));
}

// `across` and `down` are -1, 0 or 1: the side of the point on which the text lies.
function write(pen, markup, x, y, { across = 0, down = 0, size = 13, color = pen.ink } = {}) {
  const lines = markup.split("<br>");
  const heightEm = 1 + LINE_EM * (lines.length - 1);
  pen.textAlign = ["right", "center", "left"][across + 1];
  lines.forEach((line, i) => {
    const ownSize = line.match(/^<span style="font-size:(\d+)/)?.[1];
    setFont(pen, `${line.startsWith("<b>") ? "bold " : ""}${ownSize ?? size}px`);
    pen.fillStyle = (ownSize && line.match(/^[^>]*color:(#\w+)/)?.[1]) || color;
    pen.fillText(bare(line), x, y + size * (0.75 + LINE_EM * i + ((down - 1) * heightEm) / 2));
    pen.written.push(bare(line));
  });
}

// A point that is not a number breaks the line.
function trace(pen, points) {
  pen.beginPath();
  let isDown = false;
  for (const [x, y] of points) {
    if (isFinite(x + y)) pen[isDown ? "lineTo" : "moveTo"](x, y);
    isDown = isFinite(x + y);
  }
}

function stroke(pen, points, { color, width = 2, dash }) {
  if (!width) return;
  if (points) trace(pen, points);
  Object.assign(pen, { strokeStyle: color, lineWidth: width });
  pen.setLineDash((DASHES[dash] ?? []).map((length) => length * Math.max(width, 3)));
  pen.stroke();
}

function box(pen, color, x0, y0, x1, y1) {
  pen.fillStyle = color;
  pen.fillRect(x0, y0, x1 - x0, y1 - y0);
}

function dot(pen, marker, i, x, y, largest = Infinity) {
  const [shape, open] = (nth(marker.symbol, i) ?? "circle").split("-");
  const [radius, color] = [Math.min(nth(marker.size, i) ?? 6, largest) / 2, nth(marker.color, i)];
  pen.beginPath();
  if (shape === "circle") pen.arc(x, y, radius, 0, 2 * Math.PI);
  if (shape === "square") pen.rect(x - radius, y - radius, 2 * radius, 2 * radius);
  if (shape === "line") pen.rect(x, y - 1.4 * radius, 0, 2.8 * radius);
  OUTLINES[shape]?.forEach((reach, corner, { length }) => {
    const angle = (2 * Math.PI * corner) / length;
    pen.lineTo(x + radius * reach * Math.sin(angle), y - radius * reach * Math.cos(angle));
  });
  pen.closePath();
  // Plotly takes markers of several sizes for bubbles.
  const isBubble = Array.isArray(marker.size);
  pen.globalAlpha = marker.opacity ?? (isBubble ? 0.7 : 1);
  pen.fillStyle = color;
  if (!open) pen.fill();
  stroke(pen, null, { color: open || !isBubble ? color : "white", width: open || isBubble ? 1 : 0, ...marker.line });
  pen.globalAlpha = 1;
}

function scatter(pen, at, { x, y, mode, line, marker, text, ...more }, before) {
  const pointsOf = (xs, ys) => xs.map((value, i) => [at.x(value), at.y(ys[i])]);
  const points = pointsOf(x, y);
  if (more.fill) {
    trace(pen, more.fill === "tonexty" ? [...points, ...pointsOf(before.x, before.y).reverse()] : points);
    pen.fillStyle = more.fillcolor;
    pen.fill();
  }
  more.error_x?.array.forEach((above, i) => {
    const [ends, level] = [[x[i] - more.error_x.arrayminus[i], x[i] + above].map(at.x), points[i][1]];
    stroke(pen, ends.flatMap((end) => [0, -4, 4, 0].map((cap) => [end, level + cap])), { color: marker.color });
  });
  const stepped = () => points.flatMap((point, i) => (i ? [[points[i - 1][0], point[1]], point] : [point]));
  if (mode.includes("lines")) stroke(pen, line.shape === "vh" ? stepped() : points, line);
  const style = mode.includes("markers") && { color: line?.color, ...marker };
  const shown = [...points.entries()].filter(([, point]) => at.holds(...point));
  if (style) for (const [i, point] of shown) dot(pen, style, i, ...point);
  if (!mode.includes("text")) return;
  for (const [i, [left, top]] of shown) {
    const position = nth(more.textposition, i);
    const [across, down] = [sideOf(position, "left", "right"), sideOf(position, "top", "bottom")];
    const gap = style ? (nth(style.size, i) ?? 6) / 1.6 + 1 : 0;
    write(pen, nth(text, i), left + across * gap, top + down * gap, { across, down, ...more.textfont });
  }
}

// White or grey, whichever reads on the bar.
function inkOn(color) {
  const [red, green, blue] = color.match(/\w\w/g).map((hex) => parseInt(hex, 16));
  return 0.299 * red + 0.587 * green + 0.114 * blue < 142 ? "white" : "#444";
}

function bar(pen, at, { x, y, base, marker, width = 0.8, offset = -width / 2, text, textfont }) {
  x.forEach((length, i) => {
    const start = nth(base, i) ?? at.stacked?.[y[i]] ?? 0;
    if (at.stacked) at.stacked[y[i]] = start + length;
    const [left, right] = [start, start + length].map(at.x);
    const [top, bottom] = [y[i] + offset, y[i] + offset + width].map(at.y);
    const color = nth(marker.color, i);
    box(pen, color, left, top, right, bottom);
    if (!text) return;
    const room = [(13 * (right - left - 6)) / widthOf(pen, text[i], 13), Math.abs(bottom - top) / LINE_EM];
    const font = { color: inkOn(color), ...textfont, size: Math.min(textfont?.size ?? 13, ...room) };
    at.labels.push({ text: text[i], x: (left + right) / 2, y: (top + bottom) / 2 + 1, font });
  });
}

// All in the size of the smallest that is legible.
function barLabels(pen, labels, leastPx = 0) {
  const legible = labels.filter(({ font }) => font.size >= leastPx);
  const size = Math.min(...legible.map(({ font }) => font.size));
  for (const { text, x, y, font } of legible) write(pen, text, x, y, { ...font, size });
}

function heatmap(pen, at, { z, x, y, xgap, ygap, zmin, zmax, colorscale, text, textfont }) {
  const edges = (given, count, scale) =>
    (given ?? Array.from({ length: count + 1 }, (_, i) => i - 0.5)).map((edge) => Math.round(scale(edge)));
  const [xs, ys] = [edges(x, z[0].length, at.x), edges(y, z.length, at.y).map((edge) => edge - ygap / 2)];
  const colorOf = (value) => {
    const share = Math.max(0, Math.min((value - zmin) / (zmax - zmin), 1));
    const above = Math.max(1, colorscale.findIndex(([stop]) => stop >= share));
    const [[low, from], [high, to]] = colorscale.slice(above - 1);
    return `color-mix(in srgb, ${from}, ${to} ${Math.round((100 * (share - low)) / (high - low))}%)`;
  };
  const lines = (text ?? [[""]]).flat().map((cell) => cell.split("<br>"));
  const most = (counts) => Math.max(...counts.map(({ length }) => length));
  const room = [(xs[1] - xs[0]) / 0.65 / most(lines.flat()), (Math.abs(ys[1] - ys[0]) - ygap) / LINE_EM / most(lines)];
  const font = { size: Math.min(13, ...room.map((size) => Math.floor(0.9 * size))), ...textfont };
  z.forEach((row, j) =>
    row.forEach((value, i) => {
      if (value === null) return;
      const [top, bottom] = [Math.min(ys[j], ys[j + 1]) + ygap, Math.max(ys[j], ys[j + 1])];
      box(pen, colorOf(value), xs[i] + xgap / 2, top, xs[i + 1] - xgap / 2, bottom);
      if (text) write(pen, text[j][i], (xs[i] + xs[i + 1]) / 2, (top + bottom) / 2 + 1, font);
    }),
  );
}

// In the order in which plotly layers them.
const TRACES = { heatmap, bar, scatter };
