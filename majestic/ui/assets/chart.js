const PLAYER_PX = 40;
const FRAME_MS = 650;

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
  const save = (format, scale, icon) => ({
    name: format,
    title: `Download as ${format.toUpperCase()}`,
    icon: Plotly.Icons[icon],
    click: () => Plotly.downloadImage(chart, { format, scale, filename: chart.settings.name }),
  });
  chart.config ??= {
    displaylogo: false,
    modeBarButtons: [[save("png", 2, "camera"), save("svg", 1, "disk"), "resetScale2d"]],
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

// Plays and steps through a figure's frames, without a word to the server.
function buildPlayer(chart) {
  const bar = Object.assign(document.createElement("div"), { className: "mj-player" });
  bar.style.cssText = `display: flex; gap: 8px; align-items: center; height: ${PLAYER_PX}px`;
  chart.before(bar);
  chart.style.height = `${chart.settings.height - PLAYER_PX}px`;
  const add = (tag, properties, style) => {
    const element = bar.appendChild(Object.assign(document.createElement(tag), properties));
    element.style.cssText = style;
    return element;
  };
  const button = (textContent, onclick) =>
    add("button", { textContent, onclick }, `width: 68px; padding: 3px 0; font-size: 14px;
      color: inherit; background: none; border: 1px solid #8f98a388; border-radius: 8px`);

  let frames, loaded, timer, at, moved;
  const show = (index) => {
    scrub.value = at = Math.max(0, Math.min(index, frames.length - 1));
    scrub.ariaValueText = frames[at].name;
    const instant = { frame: { duration: 0, redraw: true }, transition: { duration: 0 } };
    // A frame that a later one overtakes is rejected, which is no fault.
    Plotly.animate(chart, [frames[at]], { mode: "immediate", ...instant }).catch(() => {});
  };
  const pause = () => {
    timer = clearInterval(timer);
    toggle.textContent = "Play";
  };
  const seek = (index) => {
    pause();
    moved = true;
    show(index);
  };
  const play = () => {
    seek(moved && at < frames.length - 1 ? at + 1 : 0);
    toggle.textContent = "Pause";
    timer = setInterval(() => (at < frames.length - 1 ? show(at + 1) : pause()), FRAME_MS);
  };
  const toggle = button("Play", () => (timer ? pause() : play()));
  button("Back", () => seek(at - 1));
  button("Step", () => seek(at + 1));
  const scrub = add(
    "input",
    { type: "range", min: 0, ariaLabel: "Frame", oninput: () => seek(scrub.valueAsNumber) },
    "flex: 1; min-width: 0; accent-color: var(--st-primary-color)",
  );

  // A redraw for a new width or theme keeps its place; a new figure starts afresh.
  const load = (figure, spec) => {
    if (spec !== loaded) {
      pause();
      [loaded, at, moved] = [spec, figure.layout.meta.frame, false];
    }
    frames = figure.frames;
    scrub.max = frames.length - 1;
    show(at);
  };
  return { load, pause };
}
