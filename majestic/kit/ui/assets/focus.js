// An answer redraws our buttons and links, and the focus would go with the one that had it.
const REDRAWN = "a[data-screen], [data-part], [data-part] button, [data-testid=stMain] h3";
let focused; // The element, and how to find its place again.

listen("focusin", ({ target }) => {
  focused = target.matches?.(REDRAWN) ? { element: target, places: placesOf(target) } : null;
});
listen("pointerdown", () => (focused = null));

// Selectors, best first. Never another button: a second Enter would press what nobody has read.
function placesOf(element) {
  const within = (parent, attribute) =>
    parent ? `${parent.localName}[${attribute}="${CSS.escape(parent.getAttribute(attribute))}"]` : "";
  const part = within(element.closest("[data-part]"), "data-part");
  const places = [];
  if (element.dataset.screen) places.push(`${part || within(element.closest("nav"), "aria-label")} ${within(element, "data-screen")}`);
  if (element.value) places.push(`${part} ${within(element, "value")}`);
  if (part) places.push(part);
  return [...places, "[data-testid=stMain] h3"];
}

new MutationObserver(() => {
  if (!focused || document.activeElement !== document.body) return;
  if (focused.element.checkVisibility()) return;
  const found = focused.places.map((place) => app.querySelector(place)).find((each) => each?.checkVisibility());
  if (!found) return;
  if (!found.matches("a, button")) found.tabIndex = -1;
  found.focus({ preventScroll: true });
}).observe(app, { childList: true, subtree: true });
