// A native range input that reports while it is dragged. One report is in flight at a time: the
// server acknowledges it after the charts, and only then does the newest position follow. The
// report marked final is the one that writes the URL.
const LOST_MS = 3000;

export default function ({ data, parentElement, setStateValue }) {
  const slider = (parentElement.slider ??= build(parentElement));
  slider.report = (move) => setStateValue("move", move);
  slider.update(data);
}

function build(parent) {
  const label = parent.appendChild(document.createElement("label"));
  const text = label.appendChild(document.createElement("span"));
  const input = label.appendChild(document.createElement("input"));
  label.className = "mj-slider";
  input.type = "range";

  let stops = [];
  let dragging = false;
  let last = { final: true };
  let inFlight = false;
  const value = () => stops[input.valueAsNumber];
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
    update(data) {
      text.textContent = data.label;
      label.title = data.help;
      input.ariaValueText = data.text;
      if (data.acknowledged === last.id) inFlight = false;
      if (dragging) catchUp();
      else if (!last.final) requestAnimationFrame(() => setTimeout(catchUp));
      else if (!waiting()) {
        stops = data.stops;
        input.max = stops.length - 1;
        input.value = stops.indexOf(data.value);
      }
    },
  };
  return slider;
}
