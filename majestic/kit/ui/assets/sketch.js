// A slider's frame on a canvas, laid out as plotly would, which is too slow to keep up with a hand.
// It knows only what our charts use; tests/browser/test_sketch.py holds it to plotly's pixels.
const KEY_PX = 40;
const KEY_GAP_PX = 5;
const KEY_ROW_PX = 19;
const tickFormat = (options) => new Intl.NumberFormat("en", { maximumSignificantDigits: 6, ...options });
const TICK_FORMATS = {
  ".0%": tickFormat({ style: "percent" }),
  ",~r": tickFormat(),
  plain: tickFormat({ useGrouping: false }),
  large: tickFormat({ notation: "compact" }),
};

function canSketch({ data, layout, frames }) {
  const isFixed = ({ range, type, tickvals }) => range && (tickvals || type !== "log");
  const isPlain = (trace) =>
    ({
      heatmap: trace.showscale === false && "zmin" in trace,
      bar: layout.barmode && !trace.marker?.pattern && trace.textposition !== "outside",
      scatter: !trace.fillpattern,
    })[trace.type];
  return !frames && [layout.xaxis, layout.yaxis].every(isFixed) && data.every(isPlain);
}

// Returns the lines of text that it wrote.
function sketch(canvas, { data, layout }, ink, paper, width) {
  const { height, margin, title, template, shapes = [] } = layout;
  const pen = canvas.getContext("2d", { alpha: false });
  const [across, down] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { ink, family: template.layout.font.family, fontSet: null, written: [] });
  box(pen, paper, 0, 0, width + 1, height + 1);

  const { size } = title.font;
  write(pen, title.text, title.pad.l, height * (1 - title.y) - 0.75 * size, { across: 1, down: 1, size });
  const area = { left: margin.l, right: width - margin.r, top: margin.t, bottom: height - margin.b };
  if (layout.showlegend) legend(pen, data, layout, area, width);
  const at = scales(layout, area);
  for (const one of shapes) if (one.layer === "below") shape(pen, at, one);
  for (const name of "xy") axis(pen, name, { ...template.layout.xaxis, ...layout[`${name}axis`] }, at[name], area);
  for (const [type, draw] of Object.entries(TRACES))
    data.forEach((trace, i) => {
      if (trace.type !== type) return;
      pen.save();
      pen.beginPath();
      pen.rect(area.left, area.top, area.right - area.left, area.bottom - area.top);
      if (trace.cliponaxis !== false) pen.clip();
      draw(pen, at, trace, data[i - 1]);
      pen.restore();
      pen.fontSet = null;
    });
  barLabels(pen, at.labels, layout.uniformtext?.minsize);
  for (const one of shapes) if (one.layer !== "below") shape(pen, at, one);
  for (const one of layout.annotations) note(pen, at, one);
  return pen.written;
}

function scales({ xaxis, yaxis, barmode }, { left, right, top, bottom }) {
  const scale = ({ range: [low, high], type }, from, to) => (value) =>
    from + ((to - from) * ((type === "log" ? Math.log10 : Number)(value ?? NaN) - low)) / (high - low);
  const paper = { range: [0, 1] };
  return {
    x: scale(xaxis, left, right),
    y: scale(yaxis, bottom, top),
    paper: { x: scale(paper, left, right), y: scale(paper, bottom, top) },
    holds: (x, y) => x > left - 0.5 && x < right + 0.5 && y > top - 0.5 && y < bottom + 0.5,
    stacked: barmode === "stack" ? {} : undefined,
    labels: [],
  };
}

// Takes its room out of `area`: a column on the right, or rows on top.
function legend(pen, data, { legend, height }, area, width) {
  const entries = data.filter(({ showlegend, type, x }) => showlegend !== false && type !== "heatmap" && x.length);
  if (!legend.traceorder && data.some(({ fill }) => fill === "tonexty")) entries.reverse();
  const widths = entries.map(({ name }) => KEY_PX + widthOf(pen, name, 12) + KEY_GAP_PX);
  const widest = Math.max(...widths);
  let [left, top, columns] = [0.006 * width, height * (1 - legend.y), entries.length];
  const isOneRow = widths.reduce((sum, one) => sum + one, -KEY_GAP_PX) < width - left;
  if (legend.orientation === "v") {
    area.right = Math.min(area.right, area.left + Math.floor((width - area.left - 12 - widest) / legend.x));
    [left, top, columns] = [area.left + legend.x * (area.right - area.left), area.top, 1];
  } else {
    if (!isOneRow) columns = Math.max(1, Math.floor((width - left + KEY_GAP_PX) / widest));
    area.top = Math.round(top + KEY_ROW_PX * Math.ceil(entries.length / columns) + 2 * KEY_GAP_PX);
  }
  let x;
  entries.forEach(({ name, type, mode = "", line, marker, fill, fillcolor }, i) => {
    x = i % columns ? x + (isOneRow ? widths[i - 1] : widest) : left;
    const y = top + KEY_GAP_PX + KEY_ROW_PX * (Math.floor(i / columns) + 0.5);
    if (type === "bar") box(pen, nth(marker.color, 0), x + 14, y - 6, x + 26, y + 6);
    if (fill) box(pen, fillcolor, x + 5, y - 2, x + 35, y + 4);
    if (mode.includes("lines")) stroke(pen, [[x + 5, y], [x + 35, y]], line);
    if (mode.includes("markers")) dot(pen, { color: line?.color, ...marker }, 0, x + 20, y, 16);
    write(pen, name, x + KEY_PX, y + 1.5, { across: 1, size: 12 });
  });
}

// At round numbers, where the figure names none.
function ticksOf({ range: [low, high], tickvals, ticktext, dtick, tickformat, ticksuffix = "" }, most) {
  if (tickvals) return tickvals.map((value, i) => [value, ticktext[i]]);
  const rough = (high - low) / (Math.max(4, Math.min(most, 9)) + 1);
  const step = dtick ?? [2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(rough))).find((s) => s > rough);
  const { format } = TICK_FORMATS[tickformat ?? (high < 1e4 ? "plain" : "large")];
  const ticks = [];
  for (let i = Math.ceil(low / step); i * step <= high; i++) ticks.push([i * step, format(i * step).replace("K", "k") + ticksuffix]);
  return ticks;
}

function axis(pen, name, settings, scale, { left, right, top, bottom }) {
  if (settings.visible === false) return;
  const isX = name === "x";
  const rule = (color, place) => (isX ? box(pen, color, place - 0.5, top, place + 0.5, bottom) : box(pen, color, left, place - 0.5, right, place + 0.5));
  const ticks = ticksOf(settings, isX ? (right - left) / 80 : (bottom - top) / 40);
  const gap = settings.showline ? 8 : 5;
  for (const [value, label] of ticks) {
    if (settings.showgrid !== false) rule(settings.gridcolor, scale(value));
    if (isX) write(pen, label, scale(value), bottom + gap + 3, { down: 1 });
    else write(pen, label, left - gap, scale(value) + 1, { across: -1 });
  }
  if (settings.showline) box(pen, settings.linecolor, ...(isX ? [left, bottom, right, bottom + 1] : [left - 1, top, left, bottom]));
  if (isX) return write(pen, settings.title.text, (left + right) / 2, bottom + gap + 22.5, { down: 1 });
  pen.save();
  pen.translate(left - gap - Math.max(...ticks.map(([, label]) => widthOf(pen, label, 13))) - 8, (top + bottom) / 2);
  pen.rotate(-Math.PI / 2);
  write(pen, settings.title.text, 0, 0, { down: -1 });
  pen.restore();
  pen.fontSet = null;
}

const placeOf = (at, item, name, value) => (item[`${name}ref`] === "paper" ? at.paper : at)[name](value);

function shape(pen, at, item) {
  const [x0, x1, y0, y1] = ["x0", "x1", "y0", "y1"].map((key) => placeOf(at, item, key[0], item[key]));
  const corners = item.type === "rect" ? [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]] : [[x0, y0], [x1, y1]];
  if (item.fillcolor) box(pen, item.fillcolor, x0, y0, x1, y1);
  stroke(pen, corners, item.line);
  if (!item.label) return;
  const { text, textposition, xanchor = "left", yanchor, font } = item.label;
  const side = sideOf(textposition, "left", "right");
  if (item.type === "rect") {
    const x = (x0 + x1 + side * (x1 - x0 - 12)) / 2;
    return write(pen, text, x, Math.max(y0, y1) - 2, { across: -side, down: -1, ...font });
  }
  const [x, y] = corners[textposition === "start" ? 0 : 1];
  const [across, down] = [-SIDES[xanchor], -(SIDES[yanchor] ?? 0)];
  write(pen, text, x + (down ? 3 * across : 0), y + 3 * down + 2, { across, down, ...font });
}

function note(pen, at, item) {
  const { text, xshift = 0, yshift = 0, xanchor, yanchor = "", opacity = 1, borderpad = 1, font } = item;
  const [across, down] = [-(SIDES[xanchor] ?? 0), -(SIDES[yanchor] ?? 0)];
  const [x, y] = [placeOf(at, item, "x", item.x) + xshift, placeOf(at, item, "y", item.y) - yshift];
  pen.globalAlpha = opacity;
  write(pen, text, x + across * (borderpad + 1), y + down * (borderpad + 1) + 1.5, { across, down, ...font });
  pen.globalAlpha = 1;
}
