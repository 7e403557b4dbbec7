// A native range input that reports while it is dragged. One report is in flight at a time: the
// server acknowledges it after the charts, and only then does the newest position follow.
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
  let unreleased = false;
  let inFlight = null;
  let sent;
  const value = () => stops[input.valueAsNumber];

  function send(final) {
    sent = value();
    unreleased = !final;
    inFlight = performance.now();
    slider.report({ value: sent, id: inFlight, final });
  }
  function release() {
    // A run that is already drawing this value is left to finish first.
    if (dragging && (inFlight === null || value() !== sent)) send(true);
    dragging = false;
  }
  input.oninput = () => {
    dragging = true;
    // A key press is over at once, and its change event reports it.
    setTimeout(() => dragging && inFlight === null && send(false));
  };
  // No change event comes if the drag ends where it began.
  input.onchange = input.onpointerup = input.onblur = release;

  const slider = {
    update(data) {
      text.textContent = data.label;
      label.title = data.help;
      input.setAttribute("aria-valuetext", data.text);
      if (data.acknowledged === inFlight) inFlight = null;
      if (inFlight !== null) return;
      if (dragging) {
        if (value() !== sent) send(false);
        return;
      }
      if (unreleased) return send(true);
      stops = data.stops;
      input.max = stops.length - 1;
      input.value = stops.indexOf(data.value);
    },
  };
  return slider;
}
