// The address bar and the connection. ui/address.py says how the part after the # is handled.
const MARK = "packed";
const addressMounted = Promise.withResolvers();
let setAddressState;

const markShown = () => new URLSearchParams(location.search).get(MARK);
const queryIs = (query) => `${new URLSearchParams(location.search)}` === `${new URLSearchParams(query)}`;

async function sendFragment() {
  await addressMounted.promise;
  setAddressState("reply", { mark: markShown(), fragment: location.hash.slice(1), at: Date.now() });
}

components.address = ({ setStateValue }) => {
  setAddressState = setStateValue;
  addressMounted.resolve();
};
components.question = ({ data }) => void (data === markShown() && sendFragment());

// Streamlit's writes drop the #, and an address may be bare, or hold packed values before the #.
function completeAddress({ seen, query, fragment }) {
  if (queryIs(seen) && (fragment || !seen)) history.replaceState({}, "", `?${query}${fragment && "#"}${fragment}`);
}

// Streamlit takes this for Back: it opens the address as it stands, and adds no entry of its own.
const followAddress = () => dispatchEvent(new PopStateEvent("popstate"));

function go(path) {
  const address = new URL(path, baseAddress());
  if (address.href !== location.href) history.pushState({}, "", address);
  followAddress();
}

// A link that was written or edited by hand has no checksum of its # part, or a stale one.
function markFragment() {
  const isEdited = page && queryIs(page.address.query) && location.hash !== `#${page.address.fragment}`;
  if (!location.hash.includes("=") || (markShown() && !isEdited)) return;
  const address = new URL(location);
  address.searchParams.set(MARK, Date.now());
  history.replaceState({}, "", address);
  followAddress();
}
addEventListener("hashchange", markFragment);

// A restarted server knows none of our controls until it has drawn them again. Streamlit does not
// follow an address with a #, and the server needs to be told that part anyway.
new MutationObserver(() => {
  if (!connected()) return;
  keepTyped();
  if (markShown()) sendFragment();
  else followAddress();
}).observe(app, { attributeFilter: ["data-test-connection-state"] });
