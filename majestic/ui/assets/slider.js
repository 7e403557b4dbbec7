// A native range input over a list of stops. While it moves, frames.js has charge of it.
export default function ({ data, parentElement, setStateValue }) {
  const slider = (parentElement.slider ??= build(parentElement));
  slider.report = (move) => setStateValue("move", move);
  slider.latest = data;
  if (!slider.moving) slider.show();
}

function build(parent) {
  const add = (tag, to) => to.appendChild(document.createElement(tag));
  const label = add("label", parent);
  const [text, live, slider] = ["span", "b", "input"].map((tag) => add(tag, label));
  label.className = "mj-slider";
  slider.type = "range";
  live.ariaHidden = true;
  const worded = (value) => value?.toLocaleString("en", { maximumFractionDigits: 6 }) ?? slider.settings.none;
  slider.show = () => {
    const data = (slider.settings = slider.latest);
    [text.textContent, live.textContent, label.title] = [data.label, "", data.help];
    slider.ariaValueText = worded(data.value);
    slider.max = data.stops.length - 1;
    slider.value = data.stops.indexOf(data.value);
  };
  slider.tell = (value, shown) => {
    slider.ariaValueText = worded(value);
    live.textContent = worded(value) + (shown === value ? "" : ` (showing ${worded(shown)})`);
  };
  return slider;
}
