// The picked element: its commands and bursts, and its sum from what the registers held.

function passLine({ vector, column, cycle, known, terms, sum, total }) {
  const products = terms.map(({ activation, weight, product }, at) => {
    const factors = [element("span", "ink-a", activation), dim("×"), element("span", "ink-b", weight)];
    const term = element("span", "term", at ? dim("+ ") : "", ...factors);
    term.title = `= ${product}`;
    return term;
  });
  const where = dim(`cycle ${cycle}, column ${column}, command ${vector.command}, k = ${slice(vector.k)}`);
  if (!known) return [where, element("span", "", "The page has no registers for this cycle.")];
  const joins = dim(`, so in cycle ${vector.written} its total, in row ${vector.row} of the accumulators, becomes `);
  const result = ["= ", element("b", "sum ink-c", sum), joins, element("b", "running ink-c", total)];
  return [where, element("span", "", ...products), element("span", "", ...result)];
}

function verdict() {
  const { i, j } = state;
  const { values, expected, plain } = run.matrices.c;
  const [seen, depth] = [state.made.passes.at(-1)?.vector.k[1] ?? 0, run.matrices.a.shape[1]];
  const code = (text) => element("code", "", text);
  const wrapped = plain.values[i][j] !== expected[i][j];
  return [
    seen < depth ? `${count(depth - seen)} of its ${count(depth)} products come after this window. ` : "",
    `It goes to memory ${stored[i][j] === Infinity ? "after this window" : `in cycle ${stored[i][j]}`}. Python received `,
    element("span", "picked", `${pickedName()} = ${values[i][j]}`),
    values[i][j] === expected[i][j] ? ", and NumPy's " : ", but NumPy's ",
    code("a.astype(np.int32) @ b.astype(np.int32)"),
    ` gives ${expected[i][j]}. Plain `,
    code("a @ b"),
    ` of these 8-bit matrices gives ${plain.values[i][j]}, since `,
    wrapped ? `it keeps the sum in ${plain.dtype}, which wraps round.` : `this sum happens to fit ${plain.dtype}.`,
  ];
}

function showResult() {
  byId("answer").append(heatMap("c").figure);
  const commands = list("own-commands", {
    columns: [["command", 8], ["when", 24], ["what it does"]],
    kind: (at) => `row ${toneOf(run.commands[at])}`,
    draw: (at) => [dim(at), workText(at), describe(run.commands[at])],
    choose: goToCommand,
  });
  const bursts = burstList("own-bursts");
  const passes = list("passes", { kind: () => "pass", draw: passLine, choose: ({ cycle }) => goTo(cycle) });
  watch(["pick"], () => {
    commands.show([...state.made.commands].sort((one, other) => one - other));
    bursts.show([...state.made.bursts]);
    passes.show(state.made.passes);
    say(byId("verdict"), ...verdict());
  });
  watch(["cycle"], () => {
    const now = commandsNow();
    commands.mark("now", (at) => now.includes(at));
    passes.mark("now", (pass) => pass.cycle === state.cycle);
  });
}
