// Streamlit's own script lies at BASE/static/js/, whatever the route or proxy.
const baseAddress = () => new URL("../..", document.querySelector("script[src*='static/js/']").src);

