// The recording, and the three things that the reader can change: cycle, element and multiplier.

const run = JSON.parse(byId("run").textContent);
const { rows: ROWS, cols: COLS } = run.config;

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Int32Array(await new Response(stream).arrayBuffer());
}

const samples = {};
for (const [name, packed] of Object.entries(run.samples)) samples[name] = await unpack(packed);

/** What a register of one multiplier held in a cycle. */
const inCell = (name, cycle, row, column) => samples[name][(cycle * COLS + column) * ROWS + row];
/** What a column's `sum` or `total` held in a cycle. */
const inColumn = (name, cycle, column) => samples[name][cycle * COLS + column];

const entering = new Map(run.vectors.map((vector) => [vector.cycle, vector]));
const written = new Map(run.vectors.map((vector) => [vector.written, vector]));
/** The row of `a` that a column's activation registers hold in a cycle, if any. */
const vectorIn = (column, cycle) => entering.get(cycle - column);

const state = { cycle: 0, i: 0, j: 0, row: 0, column: 0, made: null };
const watchers = { cycle: [], pick: [], cell: [] };

/** Calls `draw` whenever one of these changes: "cycle", "pick" or "cell". */
function watch(topics, draw) {
  for (const topic of topics) watchers[topic].push(draw);
}

const announce = (topic) => watchers[topic].forEach((draw) => draw());
const isNow = ({ start, end }) => start !== null && within(state.cycle, [start, end ?? Infinity]);
const pickedName = () => `c[${state.i}, ${state.j}]`;

function goTo(cycle) {
  state.cycle = clamp(Math.round(cycle), 0, run.window - 1);
  announce("cycle");
}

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
  announce("pick");
  chooseCell(state.row, state.made.passes[0]?.column ?? state.column);
}
