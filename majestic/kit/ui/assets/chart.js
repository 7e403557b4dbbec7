// A plotly chart that stays mounted and redraws in place, in the colours of the page's theme.
components.chart = ({ data, parentElement, setTriggerValue }) => {
  const chart = (parentElement.chart ??= buildChart(parentElement));
  chart.settings = data;
  chart.onClick = (values) => setTriggerValue("click", values);
  chart.style.height = `${data.height - (chart.player ? PLAYER_PX : 0)}px`;
  draw(chart);
  return () => {
    chart.observer.disconnect();
    chart.player?.pause();
    window.Plotly?.purge(chart);
  };
};

function buildChart(parent) {
  const chart = parent.appendChild(document.createElement("div"));
  chart.className = "mj-chart";
  chart.role = "figure";
  // Otherwise the tab searches every mark for something to focus, after each redraw.
  chart.tabIndex = 0;
  chart.canvas = Object.assign(document.createElement("canvas"), { className: "mj-sketch" });
  // A slider's frame, until `show` is called with none.
  chart.show = (figure) => {
    chart.frame = figure;
    draw(chart);
  };
  chart.observer = new ResizeObserver(() => draw(chart));
  chart.observer.observe(chart);
  return chart;
}

const PHONE_PX = 560;

function fitToPhone({ data, layout }) {
  const { phone } = layout.meta;
  // The last annotation is the footnote, of which the phone has its own.
  phone.annotations.unshift(...layout.annotations.slice(0, -1));
  Object.assign(layout, phone);
  const fonts = [layout.xaxis?.tickfont, ...data.map((trace) => trace.textfont)];
  for (const font of fonts) if (font?.size) font.size = phone.font.size;
  // A heatmap's cells are narrow here, so their words go one above another.
  const stacked = (text) => (Array.isArray(text) ? text.map(stacked) : text?.replace(" ", "<br>"));
  for (const trace of data.filter(({ type, text }) => type === "heatmap" && text)) {
    trace.text = stacked(trace.text);
    layout.xaxis.ticktext &&= stacked(layout.xaxis.ticktext);
  }
}

let plotlyLoaded;
function loadPlotly() {
  return (plotlyLoaded ??= new Promise((onload) => {
    // If the server is away, its next answer tries again.
    const onerror = () => (plotlyLoaded = null);
    const src = new URL("plotly/plotly.min.js", baseAddress());
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  }));
}

async function draw(chart) {
  await loadPlotly();
  const theme = (key) => getComputedStyle(chart).getPropertyValue(`--st-${key}-color`);
  // Reading these costs a layout, which a slider's frames can do without.
  if (!chart.frame || !chart.look) chart.look = [theme("text"), theme("background"), chart.clientWidth];
  const [ink, paper, width] = chart.look;
  if (!width) return;
  if (chart.frame && canSketch(chart.frame)) {
    chart.canvas.textContent = sketch(chart.canvas, chart.frame, ink, paper, width).join("\n");
    if (!chart.canvas.isConnected) chart.prepend(chart.canvas);
    return;
  }
  chart.canvas.remove();
  const spec = chart.frame ? JSON.stringify(chart.frame) : chart.settings.spec;
  const state = [ink, width, spec].join();
  if (state === chart.drawn) return;
  chart.drawn = state;
  chart.ariaLabel = chart.settings.title;

  const figure = JSON.parse(spec);
  const modebar = { bgcolor: paper, color: "#8f98a3", activecolor: ink };
  if (figure.layout.meta.phone && innerWidth < PHONE_PX) fitToPhone(figure);
  const font = { ...figure.layout.font, color: ink };
  Object.assign(figure.layout, { width, font, paper_bgcolor: paper, modebar });
  // Plotly lays the page out whenever it is given a configuration, even the same one.
  const config = chart.data ? undefined : {
    displaylogo: false,
    modeBarButtons: [[...exportButtons(() => chart.settings.name), "resetScale2d"]],
  };
  if (figure.frames) {
    chart.player ??= buildPlayer(chart);
    figure.layout.height -= PLAYER_PX;
  }
  await Plotly.react(chart, figure.data, figure.layout, config);
  chart.player?.load(figure, spec);
  chart.removeAllListeners?.("plotly_click");
  chart.on?.("plotly_click", ({ points }) => {
    const clicked = points.find((point) => point.customdata);
    if (clicked) chart.onClick(Array.from(clicked.customdata));
  });
}
