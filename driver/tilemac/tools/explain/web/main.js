// Builds every view, and opens on a cycle in which the array is at work.

function showHeader() {
  const { a, b, c } = run.matrices;
  const size = [a.shape[0], b.shape[1], a.shape[1]].join(" × ");
  document.title = `${size} · tilemac explain`;
  const figures = {
    "rows × columns × terms of each sum": size,
    multipliers: `${ROWS} × ${COLS}`,
    "cycles, doorbell to fence": count(run.cycles),
    "of the array used": `${(100 * run.utilization).toFixed(1)}%`,
    commands: count(run.commandCount),
    "against NumPy in int32": c.wrong ? `${count(c.wrong)} wrong` : "exact",
  };
  showFrame({ plain: c.plain.dtype, beat: BEAT_BYTES }, figures);
  if (run.window < run.length) {
    byId("window").hidden = false;
    byId("window").textContent =
      `This run is too long to show whole. The timeline is a window on the first ` +
      `${count(run.window)} of its ${count(run.length)} cycles, which take c[0, 0] from its first ` +
      "load to its store. The figures above, the fence and the result are those of the whole run.";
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
showMarks();
showScale(run.window);
showSlider();

// On a whole run that is an element near the middle, and in a window the one that it follows.
const middle = run.window < run.length ? [0, 0] : [stored.length, stored[0].length].map((size) => Math.floor(size * 0.6));
pick(...middle);
goTo(state.made.passes.findLast(({ cycle }) => cycle < run.window && kept.has(cycle)).cycle);
document.body.dataset.ready = "";
