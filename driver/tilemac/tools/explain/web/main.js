// Builds every view, and opens on a cycle in which the array is at work.

function showHeader() {
  const { a, b, c } = run.matrices;
  const size = [a.shape[0], b.shape[1], a.shape[1]].join(" × ");
  document.title = `${size} · tilemac explain`;
  const figures = {
    "M × N × K": size,
    multipliers: `${ROWS} × ${COLS}`,
    "cycles, doorbell to fence": count(run.cycles),
    "of the array used": `${(100 * run.utilization).toFixed(1)}%`,
    commands: count(run.commandCount),
    "against NumPy": c.wrong ? `${count(c.wrong)} wrong` : "exact",
  };
  for (const [name, value] of Object.entries(figures)) {
    byId("figures").append(element("div", "", element("dt", "", name), element("dd", "", value)));
  }
  if (run.window < run.length) {
    byId("window").hidden = false;
    byId("window").textContent =
      `This run is too long to show whole. The timeline is a window on the first ` +
      `${count(run.window)} of its ${count(run.length)} cycles. The figures above, the fence and ` +
      "the result are those of the whole run.";
  }
  for (const section of document.querySelectorAll("section")) {
    const visit = () => section.scrollIntoView({ behavior: "smooth" });
    byId("layers").append(button("", visit, section.querySelector("h2").textContent));
  }
}

showHeader();
showPython();
showTiling();
showIr();
showCommands();
showRegisters();
showFirmware();
showBursts();
showArray();
showMac();
showResult();
showLanes();
showSlider();

const { values: shown } = run.matrices.c;
const visible = run.vectors.filter(({ i, j }) => i < shown.length && j[0] < shown[0].length);
const opening = visible[Math.floor(visible.length * 0.9)];
if (opening) {
  const column = Math.floor((Math.min(opening.j[1], shown[0].length) - opening.j[0]) / 3);
  pick(opening.i, opening.j[0] + column);
  goTo(opening.cycle + column);
} else {
  pick(0, 0);
  goTo(0);
}
document.body.dataset.ready = "";
