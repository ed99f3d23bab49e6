// The picked element, added up again from what the registers held.

function passView({ vector, column, cycle, terms, sum, total }) {
  const products = terms.map(({ activation, weight, product }, at) => {
    const factors = [element("span", "ink-a", activation), dim("×"), element("span", "ink-b", weight)];
    const term = element("span", "term", at ? dim("+ ") : "", ...factors);
    term.title = `= ${product}`;
    return term;
  });
  const where = `cycle ${cycle}, column ${column}, command ${vector.command}, k = ${slice(vector.k)}`;
  const view = button(
    "pass",
    () => goTo(cycle),
    dim(where),
    element("span", "", ...products),
    element(
      "span",
      "",
      "= ",
      element("b", "sum ink-c", sum),
      dim(`, so in cycle ${vector.written} accumulator row ${vector.row} takes `),
      element("b", "running ink-c", total),
    ),
  );
  return view;
}

function verdict() {
  const { passes, bursts } = state.made;
  const value = run.matrices.c.values[state.i][state.j];
  const [seen, depth] = [passes.at(-1)?.vector.k[1] ?? 0, run.matrices.a.shape[1]];
  const store = [...bursts].find((burst) => burst.write);
  const expected = run.matrices.c.expected[state.i][state.j];
  return [
    seen < depth ? `${count(depth - seen)} of its ${count(depth)} products come after this window. ` : "",
    store ? `Memory took it in cycle ${store.data[1] - 1}. ` : "",
    "Python received ",
    element("span", "picked", `${pickedName()} = ${value}`),
    value === expected ? ", which is what NumPy computes." : `, but NumPy computes ${expected}.`,
  ];
}

function showResult() {
  byId("answer").append(heatMap("c").figure);
  let views = [];
  watch(["pick"], () => {
    views = state.made.passes.map(passView);
    byId("passes").replaceChildren(...views);
    byId("verdict").replaceChildren(...verdict());
  });
  watch(["cycle", "pick"], () => {
    mark(views, state.made.passes, "now", (pass) => pass.cycle === state.cycle);
  });
}
