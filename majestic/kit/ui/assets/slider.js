// Native range inputs over lists of stops, each with a box for exact entry.
// While one moves, frames.js has charge of it.
const DIGITS = new Intl.NumberFormat("en", { maximumFractionDigits: 6 });

components.sliders = ({ data, parentElement }) => {
  parentElement.sliders ??= data.sliders.map(() => buildSlider(parentElement));
  parentElement.sliders.forEach((slider, i) => {
    slider.drawn = data.sliders[i];
    if (!slider.settings || !isUnanswered(slider)) slider.show();
  });
};

const isUnanswered = (slider) => slider.held || moves.has(slider.drawn.name);

function buildSlider(parent) {
  const add = (tag, to, fields) => to.appendChild(Object.assign(document.createElement(tag), fields));
  const row = add("div", parent, { className: "mj-number" });
  const label = add("label", row, { className: "mj-slider" });
  const [text, note, shown] = [add("span", label), add("span", label), add("b", label, { ariaHidden: true })];
  const slider = add("input", label, { type: "range" });
  const box = add("input", row, { type: "text", autocomplete: "off", spellcheck: false });

  const worded = (value) => (typeof value === "number" ? DIGITS.format(value) : (value ?? slider.settings.none));
  slider.show = () => {
    // A move does not redraw the sidebar, so the main area may have sent a newer value.
    const data = (slider.settings = page?.sliders[slider.drawn.name] ?? slider.drawn);
    box.dataset.setting = data.name;
    [text.textContent, shown.textContent, label.title, box.ariaLabel] = [data.label, "", data.help, data.label];
    [note.textContent, note.style.visibility] = [data.note, ""];
    [slider.ariaLabel, slider.ariaValueText] = [data.label, data.text];
    // An answer to something else must not write over what is being typed.
    box.value = typed.get(data.name) ?? data.text;
    untyped.set(data.name, data.text);
    slider.max = data.stops.length - 1;
    slider.value = data.stops.indexOf(data.value);
  };
  slider.tell = (value, nearest) => {
    // The note describes the old value. Removing it would shift the track during the drag.
    note.style.visibility = "hidden";
    slider.ariaValueText = box.value = worded(value);
    shown.textContent = nearest === value ? "" : `showing ${worded(nearest)}`;
  };
  return slider;
}
