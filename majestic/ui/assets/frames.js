// Follows a slider with frames that the server works out ahead, and reports where it is let go.
const HOVER_MS = 60;
const BURST_MS = 600;
const LOST_MS = 5000;
const FIRST_BATCH = 20;
const IDLE_BUDGET_S = 3;

const stores = new Map(); // By setting.
const moving = new Set(); // Sliders whose last move the server has not answered.
let near, askedAt, fetchTimer, burstTimer, keyed, painted, painting;

const sliderOf = (event) => event.target.closest?.(".mj-slider")?.querySelector("input");
const valueOf = (slider) => slider.settings.stops[slider.valueAsNumber];

// Emptied as soon as anything else in the scenario differs.
function storeOf(name) {
  const basis = JSON.stringify([page.screen, { ...page.basis, [name]: undefined }]);
  if (stores.get(name)?.basis !== basis) stores.set(name, { basis, frames: new Map(), spentS: 0 });
  return stores.get(name);
}

// The stops by their distance from the thumb.
function ranked(slider, weight = () => 1) {
  const distance = (place) => Math.abs(place - slider.valueAsNumber) * weight(place);
  const { stops } = slider.settings;
  return [...stops.keys()].sort((a, b) => distance(a) - distance(b)).map((place) => stops[place]);
}

function fetchFrames() {
  const slider = near;
  if (!slider?.isConnected || !page.quick || performance.now() - askedAt < LOST_MS) return;
  const { name } = slider.settings;
  const { frames, spentS } = storeOf(name);
  if (!slider.held && (spentS > IDLE_BUDGET_S || !slider.parentNode.matches(":hover, :focus-within"))) return;
  // Every eighth, fourth and second stop comes early, so that a fast drag has a frame close by.
  const missing = ranked(slider, (place) => 1 / Math.min(place & -place || 8, 8)).filter((stop) => !frames.has(stop));
  if (!missing.length) return;
  askedAt = performance.now();
  // Any request has Streamlit redraw the page, so after a quick first batch they are few and large.
  ask("frames", { name, values: missing.slice(0, frames.size ? 64 : FIRST_BATCH) });
}

// Not while an answer is arriving: a request would repeat the controls as they were before it.
function fetchSoon() {
  clearTimeout(fetchTimer);
  const idle = () => app.dataset.testScriptState === "notRunning";
  fetchTimer = setTimeout(() => (idle() ? fetchFrames() : fetchSoon()), HOVER_MS);
}

function answered(isRerun) {
  askedAt = undefined;
  if (page.frames) {
    const { name, first, stops, spent_s } = page.frames;
    const store = storeOf(name);
    store.spentS += spent_s;
    for (const [value, changes] of stops) store.frames.set(value, { first: first[0], changes });
  }
  for (const slider of moving) if (!slider.held && slider.sentAt <= page.moved) settle(slider);
  if (isRerun) painted = null;
  paint();
  if (isRerun) fetchSoon();
  else fetchFrames();
}

function settle(slider) {
  moving.delete(slider);
  slider.moving = slider.held = false;
  slider.show();
}

function whole({ first, changes }) {
  const root = structuredClone({ first });
  for (const [path, value] of changes) {
    const steps = ["first", ...path];
    const last = steps.pop();
    steps.reduce((part, step) => part[step], root)[last] = value;
  }
  return root.first;
}

function paint() {
  painting = null;
  // With two sliders on the move, no frame of either is of this scenario.
  if (moving.size > 1) return;
  const [slider] = moving;
  let stored;
  if (slider) {
    const { frames } = storeOf(slider.settings.name);
    const nearest = ranked(slider).find((stop) => frames.has(stop) || stop === slider.settings.value);
    stored = frames.get(nearest);
    slider.tell(valueOf(slider), nearest);
  }
  document.body.classList.toggle("mj-moving", Boolean(slider));
  if (stored === painted) return;
  painted = stored;
  swap(stored && whole(stored));
}

// Streamlit's own nodes stay as they are, hidden behind ours.
function swap(frame) {
  const main = app.querySelector("[data-testid=stMain]");
  for (const old of main.querySelectorAll(".mj-frame")) old.remove();
  const cover = (parent, content) =>
    parent?.prepend(Object.assign(document.createElement("div"), { className: "mj-frame" }, content));
  if (frame) cover(main.querySelector("h3"), { textContent: frame.headline });
  for (const part of main.querySelectorAll("[data-part]")) {
    const innerHTML = frame?.parts[part.dataset.part];
    if (innerHTML) cover(part, { innerHTML });
    part.classList.toggle("mj-behind", Boolean(frame && !innerHTML));
  }
  for (const chart of main.querySelectorAll(".mj-chart")) {
    const figure = frame?.charts[chart.settings.key];
    chart.show(figure);
    chart.classList.toggle("mj-behind", Boolean(frame && !figure));
  }
}

function release() {
  clearTimeout(burstTimer);
  for (const slider of moving) {
    if (!slider.held) continue;
    [slider.held, slider.sentAt] = [false, Date.now()];
    slider.report({ value: valueOf(slider), at: slider.sentAt, session: page.session });
  }
}

const listen = (types, handle) => types.split(" ").forEach((type) => addEventListener(type, handle, true));
listen("pointerover focusin", (event) => {
  if (!sliderOf(event) || near?.held) return;
  near = sliderOf(event);
  fetchSoon();
});
listen("input", (event) => {
  if (!sliderOf(event)) return;
  near = event.target;
  near.moving = near.held = true;
  moving.add(near);
  painting ??= requestAnimationFrame(paint);
  if (askedAt === undefined) fetchFrames();
  // A burst of keys is one move, and so one step of history.
  clearTimeout(burstTimer);
  if (keyed) burstTimer = setTimeout(release, BURST_MS);
});
listen("keydown pointerdown", (event) => (keyed = event.type === "keydown"));
listen("pointerdown pointerup pointercancel", release);
listen("focusout change", (event) => sliderOf(event) && !(keyed && event.type === "change") && release());
listen("popstate", () => {
  moving.forEach(settle);
  askedAt = undefined;
  paint();
});

