// Which commands, bursts and cycles made one element of the result.

/** Whether an operation touches row i of `a`, column j of `b`, or c[i, j]. */
const touches = (op, i, j) => (!op.i || within(i, op.i)) && (!op.j || within(j, op.j));

function ancestry(i, j) {
  const commands = new Set();
  run.commands.forEach((command, index) => {
    if (command.unit === "load" || !touches(command, i, j)) return;
    commands.add(index);
    for (const load of command.loads ?? []) {
      if (touches(run.commands[load], i, j)) commands.add(load);
    }
  });
  const bursts = new Set(range(run.bursts.length).filter((at) => carries(run.bursts[at], commands, i, j)));
  const passes = run.vectors
    .filter((rows) => within(i - rows.i, [0, rows.count]) && within(j, rows.j))
    .map((rows) => passOf(vectorOf(rows, i - rows.i), j - rows.j[0]));
  return { commands, bursts, passes };
}

/** Whether a burst holds a byte that c[i, j] needs, one of its commands, or c[i, j] itself. */
function carries(burst, commands, i, j) {
  const { buffer, bytes } = burst;
  if (buffer === "bindings") return false;
  if (buffer === "commands") {
    return [...commands].some((index) => within(index * run.commandBytes, bytes));
  }
  if (!commands.has(burst.command)) return false;
  const { pitch } = run.matrices[buffer];
  if (buffer === "c") return within(i * pitch + 4 * j, bytes);
  const [first, last] = run.commands[burst.command].k;
  if (buffer === "a") return bytes[0] < i * pitch + last && i * pitch + first < bytes[1];
  const k = Math.max(first, Math.ceil((bytes[0] - j) / pitch));
  return k < last && k * pitch + j < bytes[1];
}

/** One vector's way through one column, read from the registers. It is `known` if all of those were kept. */
function passOf(vector, column) {
  const cycle = vector.cycle + column;
  const terms = range(vector.k[1] - vector.k[0]).map((row) => ({
    activation: inCell("activation", cycle, row, column),
    weight: inCell("weight", cycle, row, column),
    product: inCell("product", cycle + 1, row, column),
  }));
  const sum = inColumn("sum", cycle + run.sumDelay, column);
  const known = [cycle, cycle + 1, cycle + run.sumDelay, vector.written].every((it) => kept.has(it));
  return { vector, column, cycle, known, terms, sum, total: inColumn("total", vector.written, column) };
}
