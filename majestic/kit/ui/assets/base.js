// All of these files are one module, which the first component of a run loads. It outlives them.
// Streamlit starts the components in any order, so none may assume that another has started.
const app = document.querySelector("[data-testid=stApp]");
const components = {};
const start = (name, given) => components[name]({ ...given, data: JSON.parse(new TextDecoder().decode(given.data)) });
(window.majestic ??= Promise.withResolvers()).resolve(start);
export default () => {};

// Streamlit's own script lies at BASE/static/js/, whatever the route or proxy.
const baseAddress = () => new URL("../..", document.querySelector("script[src*='static/js/']").src);

const listen = (types, handle) => types.split(" ").forEach((type) => addEventListener(type, handle, true));
const connected = () => app.dataset.testConnectionState === "CONNECTED";
