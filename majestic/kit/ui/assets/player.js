const PLAYER_PX = 40;
const FRAME_MS = 650;

// Plays and steps through a figure's frames, without a word to the server.
function buildPlayer(chart) {
  const bar = Object.assign(document.createElement("div"), { className: "mj-player" });
  bar.style.height = `${PLAYER_PX}px`;
  chart.before(bar);
  chart.style.height = `${chart.settings.height - PLAYER_PX}px`;
  const add = (tag, fields) => bar.appendChild(Object.assign(document.createElement(tag), fields));
  const button = (textContent, onclick) => add("button", { textContent, onclick });

  let frames, loaded, timer, at, moved;
  const show = (index) => {
    scrub.value = at = Math.max(0, Math.min(index, frames.length - 1));
    scrub.ariaValueText = frames[at].name;
    const instant = { frame: { duration: 0, redraw: true }, transition: { duration: 0 } };
    // A frame that a later one overtakes is rejected, which is no fault.
    Plotly.animate(chart, [frames[at]], { mode: "immediate", ...instant }).catch(() => {});
  };
  const pause = () => {
    timer = clearInterval(timer);
    toggle.textContent = "Play";
  };
  const seek = (index) => {
    pause();
    moved = true;
    show(index);
  };
  const play = () => {
    seek(moved && at < frames.length - 1 ? at + 1 : 0);
    toggle.textContent = "Pause";
    timer = setInterval(() => (at < frames.length - 1 ? show(at + 1) : pause()), FRAME_MS);
  };
  const toggle = button("Play", () => (timer ? pause() : play()));
  button("Back", () => seek(at - 1));
  button("Step", () => seek(at + 1));
  const scrub = add("input", { type: "range", min: 0, ariaLabel: "Frame" });
  scrub.oninput = () => seek(scrub.valueAsNumber);

  // A redraw for a new width or theme keeps its place; a new figure starts afresh.
  const load = (figure, spec) => {
    if (spec !== loaded) {
      pause();
      [loaded, at, moved] = [spec, figure.layout.meta.frame, false];
    }
    frames = figure.frames;
    scrub.max = frames.length - 1;
    show(at);
  };
  return { load, pause };
}

