// The recording, and the three things that the reader can change: cycle, element and multiplier.

const { rows: ROWS, cols: COLS, bus_bits: BUS_BITS } = run.config;
const BEAT_BYTES = BUS_BITS / 8;

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Int32Array(await new Response(stream).arrayBuffer());
}

const samples = {};
for (const [name, packed] of Object.entries(run.samples)) samples[name] = await unpack(packed);
/** The place among the samples of each cycle whose registers were kept. */
const kept = new Map(
  run.kept.flatMap(([start, end]) => range(end - start).map((at) => start + at)).map((cycle, at) => [cycle, at]),
);

/** What a register of one multiplier held in a cycle, or nothing if that was not kept. */
const inCell = (name, cycle, row, column) => samples[name][(kept.get(cycle) * COLS + column) * ROWS + row] ?? "";
/** The same for a column's `sum` or `total`. */
const inColumn = (name, cycle, column) => samples[name][kept.get(cycle) * COLS + column] ?? "";

const state = { cycle: 0, i: 0, j: 0, row: 0, column: 0, made: null };

/** What one part of the machine does in a cycle, if anything. No view has another source for it. */
function eventOn(track, cycle = state.cycle) {
  const events = run.events[track];
  let [low, high] = [0, events.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (events[middle].end <= cycle) low = middle + 1;
    else high = middle;
  }
  return events[low]?.start <= cycle ? events[low] : undefined;
}

/** One row of `a` on its way through the array: number `at` of some that enter one after another. */
function vectorOf(rows, at) {
  const cycle = rows.cycle + at;
  return { ...rows, i: rows.i + at, row: rows.row + at, cycle, written: cycle + run.writeDelay };
}

/** The row of `a` that a column's activation registers hold in a cycle, if any. */
function vectorIn(column, cycle = state.cycle) {
  const event = eventOn("array", cycle - column);
  return event?.kind === "enter" ? vectorOf(run.vectors[event.of], cycle - column - event.start) : undefined;
}

/** The places of the commands that the array, the load unit and the store unit are at work on. */
const commandsNow = () =>
  [vectorIn(0)?.command, eventOn("load")?.of, eventOn("store")?.of].filter((at) => at !== undefined);

/** For each command with events in the window, the cycles from its first to its last. */
const atWork = new Map();
for (const track of ["load", "array", "store"]) {
  for (const { start, end, of } of run.events[track].filter((event) => event.of !== null)) {
    const command = track === "array" ? run.vectors[of].command : of;
    atWork.set(command, [atWork.get(command)?.[0] ?? start, end]);
  }
}

/** The cycle in which each element of the result that the page shows crosses the bus to memory. */
const stored = run.matrices.c.values.map((row) => row.map(() => Infinity));
for (const { start, end, of, beat } of run.events.write) {
  const [{ address, bytes }, { pitch }] = [run.bursts[of], run.matrices.c];
  for (let at = bytes[0]; at < bytes[1]; at += 4) {
    const cycle = start - beat + Math.floor(((address % BEAT_BYTES) + at - bytes[0]) / BEAT_BYTES);
    const [row, column] = [stored[Math.floor(at / pitch)], (at % pitch) / 4];
    if (within(cycle, [start, end]) && column < row?.length) row[column] = cycle;
  }
}

const watchers = { cycle: [], pick: [], cell: [] };

/** Calls `draw` whenever one of these changes: "cycle", "pick" or "cell". */
function watch(topics, draw) {
  for (const topic of topics) watchers[topic].push(draw);
}

const announce = (topic) => watchers[topic].forEach((draw) => draw());
const pickedName = () => `c[${state.i}, ${state.j}]`;
const notify = (text) => (byId("notice").textContent = text);

/** The timeline stays where it is, and says why, if it lacks this cycle or `cycle` is not known. */
function goTo(cycle, what = "That") {
  if (within(cycle, [0, run.window])) {
    state.cycle = cycle;
    notify("");
    announce("cycle");
  } else if (cycle < 0) {
    notify(`${what} is before the call, which starts in cycle 0.`);
  } else {
    const when = Number.isFinite(cycle) ? ` in cycle ${count(cycle)},` : "";
    const span = run.window < run.length ? "window" : "call";
    notify(`${what} is${when} beyond the ${span}, which ends with cycle ${count(run.window - 1)}.`);
  }
}

const goToCommand = (at) => goTo(atWork.get(at)?.[0], `Command ${at}`);

function chooseCell(row, column) {
  state.row = clamp(row, 0, ROWS - 1);
  state.column = clamp(column, 0, COLS - 1);
  announce("cell");
}

function pick(i, j) {
  const { values } = run.matrices.c;
  state.i = clamp(i, 0, values.length - 1);
  state.j = clamp(j, 0, values[0].length - 1);
  state.made = ancestry(state.i, state.j);
  const late = stored[state.i][state.j] === Infinity;
  notify(late ? `${pickedName()} is finished beyond the window, so the page shows only what is done for it by then.` : "");
  announce("pick");
  chooseCell(state.row, state.made.passes[0]?.column ?? state.column);
}
