// A native range input that reports while it is dragged. One report is in flight at a time: the
// next follows once the server's answer has arrived. The report marked final writes the URL.
const LOST_MS = 3000;

export default function ({ data, parentElement, setStateValue }) {
  const slider = (parentElement.slider ??= build(parentElement));
  slider.report = (move) => setStateValue("move", move);
  slider.update(data);
  addEventListener("majestic-answered", slider.answered);
  return () => removeEventListener("majestic-answered", slider.answered);
}

function build(parent) {
  const add = (tag, to) => to.appendChild(document.createElement(tag));
  const label = add("label", parent);
  const [text, live, input] = ["span", "b", "input"].map((tag) => add(tag, label));
  label.className = "mj-slider";
  input.type = "range";
  live.ariaHidden = true;

  let settings;
  let dragging = false;
  let last = { final: true };
  let inFlight = false;
  const value = () => settings.stops[input.valueAsNumber];
  // A report that a dropped connection lost must not hold up the rest.
  const waiting = () => inFlight && performance.now() - last.id < LOST_MS;

  function send(final) {
    last = { value: value(), id: performance.now(), final };
    inFlight = true;
    slider.report(last);
  }
  function catchUp() {
    if (waiting()) return;
    if (dragging ? value() !== last.value || last.final : !last.final) send(!dragging);
  }
  input.oninput = () => {
    dragging = true;
    live.textContent = value()?.toLocaleString("en", { maximumFractionDigits: 6 }) ?? settings.none;
    // By then a key press is over, and its change event has reported it.
    setTimeout(catchUp);
  };
  // No change event comes if the drag ends where it began.
  input.onchange = input.onpointerup = input.onblur = () => {
    // A run that is already drawing this value is left to finish first.
    if (dragging && !(waiting() && !last.final && value() === last.value)) send(true);
    dragging = false;
  };

  const slider = {
    answered({ detail: id }) {
      if (id !== last.id) return;
      inFlight = false;
      // After a release, the charts get their frame before the whole page reruns.
      if (dragging) catchUp();
      else requestAnimationFrame(() => setTimeout(catchUp));
    },
    update(data) {
      if (data.acknowledged === last.id) inFlight = false;
      if (dragging || !last.final || waiting()) return catchUp();
      settings = data;
      [text.textContent, live.textContent, label.title] = [data.label, "", data.help];
      input.ariaValueText = data.text;
      input.max = data.stops.length - 1;
      input.value = data.stops.indexOf(data.value);
    },
  };
  return slider;
}
