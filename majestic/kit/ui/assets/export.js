// What is on show as a slide: the same figure as `Chart.slide`, with any zoom or player's frame.
function slideOf(chart, format) {
  const { data, layout } = JSON.parse(JSON.stringify({ data: chart.data, layout: chart.layout }));
  const { slide, image } = layout.meta;
  const annotations = [...layout.annotations.slice(0, -1), ...slide.annotations];
  return [{ data, layout: { ...layout, ...slide, annotations } }, { format, ...image }];
}

// For plotly's mode bar. `fileName` gives the stem of a download's name when it is wanted.
function exportButtons(fileName) {
  const save = (chart, format) => {
    const [figure, options] = slideOf(chart, format);
    return Plotly.downloadImage(figure, { ...options, filename: fileName() });
  };
  const copy = async (chart) => {
    const png = Plotly.toImage(...slideOf(chart, "png")).then(async (url) => (await fetch(url)).blob());
    try {
      await navigator.clipboard.write([new ClipboardItem({ "image/png": png })]);
      tell(chart, "Copied. Paste it into a slide.");
    } catch {
      // Browsers keep the clipboard from a plain http:// address of another machine.
      await save(chart, "png");
      tell(chart, "The browser refused the clipboard, so the image was downloaded.");
    }
  };
  const sheets = { width: 24, height: 24, path: "M3 1h13v2H5v14H3zM7 5h14v18H7zm2 2v14h10V7z" };
  const button = (title, icon, click) => ({ name: title, title, icon, click });
  return [
    button("Copy image", sheets, copy),
    button("Download as PNG", Plotly.Icons.camera, (chart) => save(chart, "png")),
    button("Download as SVG", Plotly.Icons.disk, (chart) => save(chart, "svg")),
  ];
}

function tell(chart, textContent) {
  const note = Object.assign(document.createElement("div"), { role: "status", textContent });
  note.style.cssText = `position: absolute; top: 30px; right: 4px; padding: 4px 10px;
    border-radius: 6px; font-size: 14px; color: white; background: #1c2430`;
  chart.querySelector(".svg-container").append(note);
  setTimeout(() => note.remove(), 4000);
}

