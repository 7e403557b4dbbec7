// Sorts a table by what its cells mean (376 µs before 2.03 ms).
const PREFIXES = { p: -4, n: -3, µ: -2, m: -1, k: 1, K: 1, M: 2, G: 3, T: 4, P: 5, E: 6 };
const QUANTITY = /^[^\p{L}\d-]*(-?[\d,]*\.?\d+)(?:×10(\S+))?(?: (?:([pnµmkKMGTPE])(i?)(?=s\b|[A-Z]|$))?)?/u;

function amountOf(text) {
  const [, digits, power = "⁰", prefix, binary] = text.replace("−", "-").match(QUANTITY) ?? [];
  const exponent = parseInt(power.normalize("NFKC").replace("−", "-"));
  const amount = digits?.replaceAll(",", "") * 10 ** exponent * (binary ? 1024 : 1000) ** (PREFIXES[prefix] ?? 0);
  return /^\S+× slower/.test(text) ? 1 / amount : amount;
}

function sortBy(header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const [body] = header.closest("table").tBodies;
  const text = (row) => row.cells[header.cellIndex].textContent;
  const order = (a, b) => {
    const [x, y] = [a, b].map(amountOf);
    return isNaN(x) - isNaN(y) || sign * (x - y || a.localeCompare(b, "en", { numeric: true }));
  };
  body.append(...[...body.rows].sort((a, b) => order(text(a), text(b))));
}

addEventListener("click", ({ target }) => {
  const header = target.closest?.(".mj-table th button")?.closest("th");
  if (header) sortBy(header);
});
