// A frame takes no hover or click, which would be read against another scenario, and draws sooner.
const STILL = { staticPlot: true };

// A plotly chart that stays mounted and redraws in place, in the colours of the page's theme.
export default function ({ data, parentElement, setTriggerValue }) {
  const chart = (parentElement.chart ??= build(parentElement));
  chart.settings = data;
  chart.onClick = (values) => setTriggerValue("click", values);
  chart.style.height = `${data.height - (chart.player ? PLAYER_PX : 0)}px`;
  draw(chart);
  return () => {
    chart.observer.disconnect();
    chart.player?.pause();
    window.Plotly?.purge(chart);
  };
}

function build(parent) {
  const chart = parent.appendChild(document.createElement("div"));
  chart.className = "mj-chart";
  chart.role = "figure";
  // Otherwise the tab searches every mark for something to focus, after each redraw.
  chart.tabIndex = 0;
  chart.pictures = new Map();
  // A slider's frame, until `show` is called with none.
  chart.show = (figure) => {
    chart.frame = figure && JSON.stringify(figure);
    draw(chart);
  };
  chart.observer = new ResizeObserver(() => draw(chart));
  chart.observer.observe(chart);
  return chart;
}

function loadPlotly(path) {
  return (window.plotlyLoaded ??= new Promise((onload, onerror) => {
    const script = document.createElement("script");
    document.head.append(Object.assign(script, { src: new URL(path, baseAddress()), onload, onerror }));
  }));
}

async function draw(chart) {
  await loadPlotly(chart.settings.plotly);
  const spec = chart.frame ?? chart.settings.spec;
  const theme = (key) => getComputedStyle(chart).getPropertyValue(`--st-${key}-color`);
  // Reading these costs a layout, which a slider's frames can do without.
  if (!chart.frame || !chart.look) chart.look = [theme("text"), theme("background"), chart.clientWidth];
  const [ink, paper, width] = chart.look;
  const state = [ink, width, !chart.frame, spec].join();
  if (!width || state === chart.drawn) return;
  chart.drawn = state;
  chart.ariaLabel = chart.settings.title;
  // A stop that this drag has passed before needs no plotting.
  chart.picture?.remove();
  if (!chart.frame) chart.pictures.clear();
  chart.picture = chart.pictures.get(state);
  if (chart.picture) return chart.prepend(chart.picture);

  const figure = JSON.parse(spec);
  const modebar = { bgcolor: paper, color: "#8f98a3", activecolor: ink };
  Object.assign(figure.layout, { width, font: { color: ink }, paper_bgcolor: paper, modebar });
  chart.config ??= {
    displaylogo: false,
    modeBarButtons: [[...exportButtons(() => chart.settings.name), "resetScale2d"]],
  };
  if (figure.frames) {
    chart.player ??= buildPlayer(chart);
    figure.layout.height -= PLAYER_PX;
  }
  // Plotly lays the page out whenever it is given a configuration, even the same one.
  const [config, before] = [chart.frame ? STILL : chart.config, chart.configured];
  chart.configured = config;
  await Plotly.react(chart, figure.data, figure.layout, config === before ? undefined : config);
  if (config === STILL && state === chart.drawn) {
    chart.pictures.set(state, chart.querySelector(".plot-container").cloneNode(true));
    chart.pictures.get(state).classList.add("mj-picture");
  }
  chart.player?.load(figure, spec);
  chart.removeAllListeners?.("plotly_click");
  chart.on?.("plotly_click", ({ points }) => {
    const clicked = points.find((point) => point.customdata);
    if (clicked) chart.onClick(Array.from(clicked.customdata));
  });
}
