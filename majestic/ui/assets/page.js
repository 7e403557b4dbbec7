// Links, Back and the connection.
let page, ask;
let touched = false;

components.page = ({ data, setTriggerValue }) => {
  const previous = page;
  [page, ask] = [data, setTriggerValue];
  if (data.at === previous?.at) return;
  if (!location.search) history.replaceState({}, "", `?${data.query}`);
  if (data.destination) go(data.destination);
  else answered();
};

// Streamlit takes this for Back: it opens the address as it stands, and adds no entry of its own.
const followAddress = () => dispatchEvent(new PopStateEvent("popstate"));

function go(path) {
  const address = new URL(path, baseAddress());
  if (address.href !== location.href) history.pushState({}, "", address);
  followAddress();
}

// Once a control is touched, a link's query may be out of date. The server is asked for the new
// one, and answers after it has taken in whatever was sent before.
const ownLink = (event) => event.target.closest?.("a[data-screen]");
for (const type of ["input", "keydown", "pointerdown"])
  addEventListener(type, (event) => (touched ||= !ownLink(event)), true);
addEventListener("popstate", () => (touched = false));
addEventListener("click", (event) => {
  const link = ownLink(event);
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { screen, tab, path } = link.dataset;
  if (touched) ask("go", { screen, tab });
  else go(path);
});

// A restarted server knows none of our controls until it has drawn them again.
const connected = () => app.dataset.testConnectionState === "CONNECTED";
new MutationObserver(() => connected() && followAddress()).observe(app, {
  attributeFilter: ["data-test-connection-state"],
});

