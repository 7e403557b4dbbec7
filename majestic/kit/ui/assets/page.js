// What the user moves, types and clicks, held until the server has answered it.
const TYPED_KEY = "majestic-typed";

const moves = new Map(); // By setting: reported, and not yet answered.
const typed = new Map(); // By setting: text in a box that has not been entered.
const untyped = new Map(); // By setting: what its box would show but for that text.
const pageMounted = Promise.withResolvers();
let page, setPageTrigger, setPageState;
let touched = false;
let lastMoveAt = 0;

components.page = ({ data, setTriggerValue, setStateValue }) => {
  const previous = page;
  [page, setPageTrigger, setPageState] = [data, setTriggerValue, setStateValue];
  pageMounted.resolve();
  if (data.at === previous?.at) return;
  for (const [name, { at }] of moves) if (at <= data.moved[name]) moves.delete(name);
  completeAddress(data.address);
  answered();
  // A report is lost if the connection is down, or the server has restarted.
  if (moves.size) sendMoves();
  if (data.destination) go(data.destination);
};

const ask = (event, value) => pageMounted.promise.then(() => setPageTrigger(event, value));

function hold(name, value) {
  lastMoveAt = Math.max(Date.now(), lastMoveAt + 1);
  moves.set(name, { value, at: lastMoveAt });
  typed.delete(name);
}

const sendMoves = () => setPageState?.("report", { session: page.session, moves: Object.fromEntries(moves), at: Date.now() });

function report(name, value) {
  hold(name, value);
  sendMoves();
}

// The setting of a slider's box, or of one of Streamlit's text boxes.
const settingOf = (box) =>
  box.dataset?.setting ?? box.closest?.(".stTextInput")?.closest("[class*=st-key-set_]")?.className.match(/st-key-set_(\w+)/)[1];

listen("beforeinput", ({ target }) => {
  const name = settingOf(target);
  if (name && !typed.has(name)) untyped.set(name, target.value);
});
listen("input", ({ target }) => {
  const name = settingOf(target);
  if (!name) return;
  if (target.value === untyped.get(name)) typed.delete(name);
  else typed.set(name, target.value);
});

// Escape takes the typing back.
listen("keydown", ({ target, key, isComposing }) => {
  const name = settingOf(target);
  if (key !== "Escape" || isComposing || !typed.has(name)) return;
  // React, which draws Streamlit's boxes, notices only a value that is set in this way.
  Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(target, untyped.get(name));
  target.dispatchEvent(new Event("input", { bubbles: true }));
});

listen("keydown focusout", ({ target, key = "Enter" }) => {
  const name = settingOf(target);
  if (key !== "Enter" || !typed.has(name)) return;
  hold(name, typed.get(name));
  // A box also loses the focus as Back takes its screen away.
  queueMicrotask(() => target.isConnected && sendMoves());
});

// Back, a reload and a lost connection take the box away without entering its text. It is
// reported after the next answer instead.
const keepTyped = () => typed.forEach((text, name) => hold(name, text));
listen("popstate", ({ isTrusted }) => {
  touched = false;
  if (isTrusted) keepTyped();
});
addEventListener("pagehide", () => sessionStorage.setItem(TYPED_KEY, JSON.stringify([...typed])));
if (performance.getEntriesByType("navigation")[0]?.type !== "navigate")
  for (const [name, text] of JSON.parse(sessionStorage.getItem(TYPED_KEY)) ?? []) hold(name, text);
sessionStorage.removeItem(TYPED_KEY);

const ownLink = (event) => event.target.closest?.("a[data-screen]");
listen("input keydown pointerdown", (event) => (touched ||= !ownLink(event)));

// A link that is opened elsewhere or copied cannot wait for the server, so it is brought up to date here.
listen("click auxclick contextmenu dragstart", (event) => {
  const link = ownLink(event);
  if (!link) return;
  const address = new URL(link.dataset.path, baseAddress());
  moves.forEach(({ value }, name) => address.searchParams.set(name, value ?? ""));
  link.href = address;
});

// Once a control is touched, a link's query may be out of date. The server is asked for the new
// one, and answers after it has taken in whatever was sent before.
function activate(control, event) {
  const { screen, tab, path } = control.dataset;
  if (screen && (event.ctrlKey || event.metaKey || event.shiftKey)) return;
  event.preventDefault();
  if (screen) touched ? ask("go", { screen, tab }) : go(path);
  // The second half of a double click would press whatever has taken the button's place.
  else if (event.detail < 2) ask("press", control.value);
}

const ownControl = (event) => event.target.closest?.("a[data-screen], [data-part] button[value]");
addEventListener("click", (event) => ownControl(event) && activate(ownControl(event), event));

// Pressing the mouse enters the value being typed. Its answer may redraw the control before the
// mouse is let go, and the browser then reports no click.
const SLIP_PX = 5;
let pressed;
listen("mousedown", (event) => (pressed = !event.button && { control: ownControl(event), event }));
listen("mouseup", (event) => {
  if (pressed?.control?.isConnected !== false) return;
  if (Math.hypot(event.x - pressed.event.x, event.y - pressed.event.y) < SLIP_PX) activate(pressed.control, event);
});

markFragment();
