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
  chart.observer = new ResizeObserver(() => draw(chart));
  chart.observer.observe(chart);
  return chart;
}

function loadPlotly(path) {
  // Streamlit's own script lies at BASE/static/js/, whatever the route or proxy.
  const base = new URL("../..", document.querySelector("script[src*='static/js/']").src);
  return (window.plotlyLoaded ??= new Promise((onload, onerror) => {
    const script = document.createElement("script");
    document.head.append(Object.assign(script, { src: new URL(path, base), onload, onerror }));
  }));
}

async function draw(chart) {
  await loadPlotly(chart.settings.plotly);
  // Lets a dragged slider send its next position first, so that the server works while we draw.
  if (document.querySelector(".mj-slider :active")) await new Promise((go) => setTimeout(go, 4));
  const { spec, title } = chart.settings;
  const theme = (key) => getComputedStyle(chart).getPropertyValue(`--st-${key}-color`);
  const [ink, paper, width] = [theme("text"), theme("background"), chart.clientWidth];
  const state = [ink, width, spec].join();
  if (!width || state === chart.drawn) return;
  const first = !chart.drawn;
  chart.drawn = state;
  chart.ariaLabel = title;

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
  await Plotly.react(chart, figure.data, figure.layout, chart.config);
  chart.player?.load(figure, spec);
  if (first) {
    chart.on("plotly_click", ({ points }) => {
      const clicked = points.find((point) => point.customdata);
      if (clicked) chart.onClick(Array.from(clicked.customdata));
    });
  }
}
