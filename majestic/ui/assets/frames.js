// Follows a slider with frames that the server works out ahead, and reports where it is let go.
const HOVER_MS = 60;
const BURST_MS = 600;
const LOST_MS = 5000;
const IDLE_BUDGET_S = 3;

const stores = new Map(); // By setting.
const moving = new Set(); // Sliders whose last move the server has not answered.
let near, askedAt, fetchTimer, burstTimer, keyed, painted, painting, inView;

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
  const [thumb, { stops }] = [slider.valueAsNumber, slider.settings];
  const distance = (place) => Math.abs(place - thumb) * weight(place);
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
  ask("frames", { name, values: missing });
}

// A request has Streamlit redraw the whole page, so each is answered by several of these.
components.frames = async ({ data }) => {
  const text = new Blob([data]).stream().pipeThrough(new DecompressionStream("deflate"));
  const { run, name, first, stops, spent_s, is_last } = await new Response(text).json();
  if (run !== page.run) return;
  const store = storeOf(name);
  store.spentS += spent_s;
  for (const [value, changes] of stops) store.frames.set(value, { first, changes });
  painting ??= requestAnimationFrame(paint);
  if (!is_last) return;
  askedAt = undefined;
  fetchFrames();
};

// Not while an answer is arriving: a request would repeat the controls as they were before it.
function fetchSoon() {
  clearTimeout(fetchTimer);
  const idle = () => app.dataset.testScriptState === "notRunning";
  fetchTimer = setTimeout(() => (idle() ? fetchFrames() : fetchSoon()), HOVER_MS);
}

function answered() {
  askedAt = undefined;
  const isAnswered = (slider) => !slider.held && slider.sent?.at <= page.moved[slider.settings.name];
  for (const slider of moving) if (!slider.isConnected || isAnswered(slider)) settle(slider);
  painted = inView = null;
  paint();
  fetchSoon();
}

function settle(slider) {
  moving.delete(slider);
  slider.held = slider.sent = null;
  slider.show();
}

function whole({ first, changes }) {
  const put = (part, [step, ...rest], value) =>
    step === undefined ? value : Object.assign(part.slice?.() ?? { ...part }, { [step]: put(part[step], rest, value) });
  return changes.reduce((frame, [path, value]) => put(frame, path, value), first);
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
function cover(parent, property, content) {
  let ours = parent?.querySelector(":scope > .mj-frame");
  if (!parent || !content) return ours?.remove();
  if (!ours) parent.prepend((ours = Object.assign(document.createElement("div"), { className: "mj-frame" })));
  if (ours.content !== content) ours[property] = ours.content = content;
}

function swap(frame) {
  const main = app.querySelector("[data-testid=stMain]");
  const blocks = [...main.querySelectorAll("[data-part], .mj-chart")];
  // What is out of view as a drag begins is left behind, since laying it out would slow the rest.
  inView = frame && (inView ?? blocks.filter((block) => block.getBoundingClientRect().top < innerHeight));
  cover(main.querySelector("h3"), "textContent", frame?.headline);
  for (const block of blocks) {
    const { parts, charts } = inView?.includes(block) ? frame : {};
    const content = block.show ? charts?.[block.settings.key] : parts?.[block.dataset.part];
    if (block.show) block.show(content);
    else cover(block, "innerHTML", content);
    block.classList.toggle("mj-behind", Boolean(frame && !content));
  }
}

function release() {
  clearTimeout(burstTimer);
  for (const slider of moving) {
    if (!slider.held) continue;
    slider.held = false;
    slider.report(valueOf(slider));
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
  near.held = true;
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

