// Builds every view, and opens on a cycle in which the array is at work.

/** The cycles from the first on, in which every register of the array was kept. */
const allKept = run.kept[0][1];

function showHeader() {
  const { a, b, c } = run.matrices;
  const size = [a.shape[0], b.shape[1], a.shape[1]].join(" × ");
  document.title = `${size} · tilemac explain`;
  const figures = {
    "rows × columns × terms of each sum": size,
    multipliers: `${ROWS} × ${COLS}`,
    "cycles, doorbell to fence": count(run.cycles),
    "of the multipliers' time is used": `${(100 * run.utilization).toFixed(1)}%`,
    commands: count(run.commandCount),
    "against NumPy in int32": c.wrong ? `${count(c.wrong)} wrong` : "exact",
  };
  const { converted, sumDelay, writeDelay } = run;
  showFrame({ plain: c.plain.dtype, beat: BEAT_BYTES, rows: ROWS, converted, sumDelay, writeDelay }, figures);
  const lacks = [];
  if (run.window < run.length) {
    lacks.push(
      "This run is too long to show whole. The timeline is a window on the first " +
        `${count(run.window)} of its ${count(run.length)} cycles, which take c[0, 0] from its first ` +
        "load to its store. The figures above, the fence and the result are those of the whole run.",
    );
  }
  if (allKept < run.window) {
    lacks.push(`From cycle ${count(allKept)} on, the page has the array's registers only around products of c[0, 0].`);
  }
  Object.assign(byId("window"), { hidden: !lacks.length, textContent: lacks.join(" ") });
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

// If the page has all of the run, that is an element near the middle, and otherwise the one that it follows.
const hasAll = Math.min(run.window, allKept) === run.length;
pick(...(hasAll ? [stored.length, stored[0].length].map((size) => Math.floor(size * 0.6)) : [0, 0]));
const drawn = ({ known, cycle, vector }) => known && cycle < run.window && vector.k[0] < run.matrices.b.values.length;
goTo(state.made.passes.findLast(drawn).cycle);
document.body.dataset.ready = "";
