// Follows the hidden link that precedes it, as soon as that is on the page.
export default function () {
  let frame;
  (function look() {
    const link = document.querySelector(".st-key-destination a");
    if (link) link.click();
    else frame = requestAnimationFrame(look);
  })();
  return () => cancelAnimationFrame(frame);
}
