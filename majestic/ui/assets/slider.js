// Native range inputs over lists of stops, each with a box for exact entry.
// While one moves, frames.js has charge of it.
const DIGITS = new Intl.NumberFormat("en", { maximumFractionDigits: 6 });

components.sliders = ({ data, parentElement, setStateValue }) => {
  parentElement.sliders ??= data.sliders.map(() => buildSlider(parentElement));
  parentElement.sliders.forEach((slider, i) => {
    slider.latest = data.sliders[i];
    slider.report = (value) => {
      slider.sent = { value, at: Date.now(), session: data.session };
      setStateValue(slider.latest.name, slider.sent);
    };
    if (slider.sent?.at <= slider.latest.moved) slider.sent = null;
    // A restarted server has not heard of it.
    if (slider.sent && slider.sent.session !== data.session) slider.report(slider.sent.value);
    if (!slider.held && !slider.sent) settle(slider);
  });
};

function buildSlider(parent) {
  const add = (tag, to, fields) => to.appendChild(Object.assign(document.createElement(tag), fields));
  const row = add("div", parent, { className: "mj-number" });
  const label = add("label", row, { className: "mj-slider" });
  const [text, shown] = [add("span", label), add("b", label, { ariaHidden: true })];
  const slider = add("input", label, { type: "range" });
  const box = add("input", row, { type: "text", autocomplete: "off", spellcheck: false });

  // An answer to something else must not write over what is being typed.
  let isTyping = false;
  box.oninput = () => (isTyping = true);
  box.onblur = box.onkeydown = ({ key = "Enter" }) => {
    if (key !== "Enter" || !isTyping) return;
    isTyping = false;
    slider.report(box.value);
  };
  const worded = (value) => (value === null ? slider.settings.none : DIGITS.format(value));
  slider.show = () => {
    const data = (slider.settings = slider.latest);
    [text.textContent, shown.textContent, label.title, box.ariaLabel] = [data.label, "", data.help, data.label];
    slider.ariaValueText = data.text;
    if (!isTyping) box.value = data.text;
    slider.max = data.stops.length - 1;
    slider.value = data.stops.indexOf(data.value);
  };
  slider.tell = (value, nearest) => {
    slider.ariaValueText = box.value = worded(value);
    shown.textContent = nearest === value ? "" : `showing ${worded(nearest)}`;
  };
  return slider;
}
