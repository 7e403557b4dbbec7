// Follows a slider with frames that the server works out ahead, and reports where it is let go.
const HOVER_MS = 60;
const BURST_MS = 600;
const RETRY_MS = 1000;
const STOPS_A_REQUEST = 12;
const MOST_REQUESTS = 3;
const IDLE_BUDGET_S = 3;

const stores = new Map(); // By setting.
const moving = new Set(); // Sliders whose last move the server has not answered.
let requests = 0;
let isPointerDown = false;
let near, fetchTimer, burstTimer, keyed, painted, painting, inView;

const sliderOf = (event) => event.target.closest?.(".mj-slider")?.querySelector("input");
const valueOf = (slider) => slider.settings.stops[slider.valueAsNumber];

// Emptied as soon as anything else in the scenario differs.
function storeOf(name) {
  const basis = JSON.stringify([page?.screen, { ...page?.basis, [name]: undefined }]);
  if (stores.get(name)?.basis !== basis) stores.set(name, { basis, frames: new Map(), asked: new Set(), spentS: 0 });
  return stores.get(name);
}

// The stops by their distance from the thumb.
function ranked(slider, weight = () => 1) {
  const [thumb, { stops }] = [slider.valueAsNumber, slider.settings];
  const distance = (place) => Math.abs(place - thumb) * weight(place);
  return [...stops.keys()].sort((a, b) => distance(a) - distance(b)).map((place) => stops[place]);
}

// Several requests are kept in flight, so that a slow network does not leave the server idle.
async function fetchFrames() {
  const slider = near;
  if (!slider?.isConnected || !page?.answer || requests === MOST_REQUESTS) return;
  const { name } = slider.settings;
  const store = storeOf(name);
  if (!slider.held && (store.spentS > IDLE_BUDGET_S || !slider.parentNode.matches(":hover, :focus-within"))) return;
  // Every eighth, fourth and second stop comes early, so that a fast drag has a frame close by.
  const values = ranked(slider, (place) => 1 / Math.min(place & -place || 8, 8))
    .filter((stop) => !store.frames.has(stop) && !store.asked.has(stop))
    .slice(0, STOPS_A_REQUEST);
  if (!values.length) return;
  values.forEach((value) => store.asked.add(value));
  requests++;
  const body = JSON.stringify({ answer: page.answer, name, values });
  const reply = fetch(new URL("frames", baseAddress()), { method: "POST", body });
  fetchFrames();
  // The server may make fewer than were asked for, or none if it is busy or has moved on.
  const batch = await reply.then((response) => response.json()).catch(() => null);
  values.forEach((value) => store.asked.delete(value));
  if (batch) {
    batch.frames.forEach((frame, i) => store.frames.set(values[i], frame));
    store.spentS += batch.spent_s;
    painting ??= requestAnimationFrame(paint);
  }
  requests--;
  fetchSoon(batch ? 0 : RETRY_MS);
}

function fetchSoon(delayMs = HOVER_MS) {
  clearTimeout(fetchTimer);
  fetchTimer = setTimeout(fetchFrames, delayMs);
}

function answered() {
  for (const slider of moving) if (!slider.isConnected || !isUnanswered(slider)) moving.delete(slider);
  for (const slider of app.querySelectorAll(".mj-slider input")) if (!isUnanswered(slider)) slider.show();
  painted = inView = null;
  paint();
  fetchSoon();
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
  swap(stored);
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
    report(slider.settings.name, valueOf(slider));
  }
}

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
  if (!requests) fetchFrames();
  // A burst of keys is one move, and so one step of history.
  clearTimeout(burstTimer);
  if (keyed) burstTimer = setTimeout(release, BURST_MS);
});
listen("keydown pointerdown", (event) => (keyed = event.type === "keydown"));
listen("pointerdown pointerup pointercancel", (event) => {
  isPointerDown = event.type === "pointerdown";
  release();
});
// A press on the track moves the thumb and the focus at once, but the move ends only with the drag.
listen("focusout", (event) => sliderOf(event) && !isPointerDown && release());
listen("change", (event) => sliderOf(event) && !isPointerDown && !keyed && release());
listen("popstate", () => {
  for (const slider of moving) slider.held = false;
  if (page) answered();
});
