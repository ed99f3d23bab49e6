// The array in one cycle, and one of its multipliers up close.

/** The product of two int8 at their largest, which gives a cell its full colour. */
const HOTTEST = 128 * 128;

const isPicked = (vector, column) =>
  Boolean(vector) && vector.i === state.i && vector.j[0] + column === state.j;

/** Where the products in a column go. The sum and the total under it are still those of earlier ones. */
function columnText(column) {
  const vector = vectorIn(column);
  if (!vector || !within(vector.j[0] + column, vector.j)) return [`Column ${column} has no work in this cycle.`];
  const { known, cycle, sum, total } = passOf(vector, column);
  const whose = `Column ${column} works for c[${vector.i}, ${vector.j[0] + column}].`;
  if (!known) return [whose];
  const green = (value) => element("b", "ink-c", value);
  return [
    ...[`${whose} Its products add up to `, green(sum), `, which shows as its sum in cycle ${cycle + run.sumDelay}, `],
    ...["and makes the total ", green(total), ` in cycle ${vector.written}.`],
  ];
}

function showArray() {
  const grid = byId("cells");
  grid.style.setProperty("--cols", COLS);
  grid.classList.toggle("roomy", Math.max(ROWS, COLS) <= 8);
  function line(label, make) {
    const made = range(COLS).map(make);
    grid.append(element("div", "edge", label), ...made);
    return made;
  }
  const heads = line("for c", () => element("div", "edge"));
  const cells = range(ROWS).map((row) =>
    line(`row ${row}`, (column) => {
      const parts = ["ink-a", "ink-b", ""].map((ink) => element("span", ink));
      const cell = element("div", "cell", ...parts);
      cell.addEventListener("click", () => chooseCell(row, column));
      return cell;
    }),
  );
  const sums = line("sum", () => element("div", "total sum"));
  const totals = line("total", () => element("div", "total running"));
  onArrows(grid, (down, across) => chooseCell(state.row + down, state.column + across));

  function drawColumn(column) {
    const { cycle } = state;
    const useful = (vector) => vector && within(vector.j[0] + column, vector.j);
    const vector = vectorIn(column, cycle);
    heads[column].textContent = useful(vector) ? `${vector.i},${vector.j[0] + column}` : "·";
    heads[column].classList.toggle("lit", isPicked(vector, column));
    for (const row of range(ROWS)) {
      const cell = cells[row][column];
      const values = [
        inCell("activation", cycle, row, column),
        inCell("weight", cycle, row, column),
        inCell("product", cycle + 1, row, column),
      ];
      values.forEach((value, at) => (cell.children[at].textContent = value));
      const used = useful(vector) && within(vector.k[0] + row, vector.k);
      cell.style.setProperty("--heat", `${4 + 30 * Math.min(Math.abs(values[2]) / HOTTEST, 1)}%`);
      cell.classList.toggle("idle", !used);
      cell.classList.toggle("odd", Boolean(used) && vector.tile % 2 === 1);
      cell.classList.toggle("lit", Boolean(used) && isPicked(vector, column));
    }
    for (const [name, box, source] of [
      ["sum", sums[column], vectorIn(column, cycle - run.sumDelay)],
      ["total", totals[column], vectorIn(0, cycle - run.writeDelay)],
    ]) {
      box.textContent = inColumn(name, cycle, column);
      box.dataset.element = useful(source) ? `for ${source.i},${source.j[0] + column}` : "·";
      box.classList.toggle("idle", !useful(source));
      box.classList.toggle("lit", isPicked(source, column));
    }
  }

  watch(["cycle", "pick"], () => {
    range(COLS).forEach(drawColumn);
    const lacking = kept.has(state.cycle) ? "" : ". The page has no registers for this cycle.";
    byId("array-now").replaceChildren(dim("Now: "), element("code", "", doing("array")), dim(lacking));
  });
  watch(["cycle", "cell"], () => say(byId("column-now"), ...columnText(state.column)));
  watch(["cell"], () => {
    grid.querySelector(".chosen")?.classList.remove("chosen");
    const cell = cells[state.row][state.column];
    cell.classList.add("chosen");
    const { parentElement: scroller } = grid;
    scroller.scrollLeft = cell.offsetLeft + (cell.offsetWidth - scroller.clientWidth) / 2;
  });
}

function showCircuit() {
  const drawing = shape("svg", { viewBox: "0 0 720 170", role: "img", "aria-label": "One MAC" });
  const text = (x, y, words, className = "") => shape("text", { x, y, class: className }, words);
  const arrow = (path) => shape("path", { d: `${path} m-6 -4 l6 4 l-6 4` });
  function register(name, tone, x, y) {
    const value = text(x + 55, y + 42, "", "value");
    value.id = `mac-${name}`;
    const box = shape("rect", { x, y, width: 110, height: 54, rx: 7 });
    drawing.append(shape("g", { class: tone }, box, text(x + 55, y + 17, name), value));
    return value;
  }
  drawing.append(
    ...["M130 37 H200", "M310 37 H340 V76 H362", "M310 133 H340 V94 H362"].map(arrow),
    ...["M0 133 H40", "M150 133 H200", "M402 85 H430", "M540 85 H588"].map(arrow),
    text(160, 28, "west"),
    text(19, 122, "shift"),
    text(175, 122, "swap"),
    text(564, 74, "tree"),
    text(643, 130, `${run.sumDelay} cycles old`),
    shape("g", { class: "dot" }, shape("circle", { cx: 382, cy: 85, r: 20 }), text(382, 91, "×", "value")),
  );
  const registers = {
    activation: register("activation", "a", 200, 10),
    next_weight: register("next_weight", "b", 40, 106),
    weight: register("weight", "b", 200, 106),
    product: register("product", "dot", 430, 58),
  };
  const sum = register("sum", "c", 588, 58);
  const coming = drawing.appendChild(text(485, 130, ""));
  byId("circuit").append(drawing);
  watch(["cycle", "cell"], () => {
    const { cycle, row, column } = state;
    byId("mac-title").textContent = `The registers of row ${row}, column ${column}, in cycle ${cycle}`;
    for (const [name, value] of Object.entries(registers)) {
      value.textContent = inCell(name, cycle, row, column);
    }
    coming.textContent = `next: ${inCell("product", cycle + 1, row, column)}`;
    sum.textContent = inColumn("sum", cycle, column);
    const [activation, weight] = ["activation", "weight"].map((name) => inCell(name, cycle, row, column));
    const words = `At the next tick, product takes ${activation} × ${weight} = ${inCell("product", cycle + 1, row, column)}.`;
    byId("mac-now").textContent = kept.has(cycle) && kept.has(cycle + 1) ? words : "The page lacks registers for this cycle.";
  });
}

function showMac() {
  showCircuit();
  const { amaranth, verilog } = run.mac;
  byId("amaranth-title").textContent = `Amaranth: ${amaranth.file}`;
  byId("amaranth").append(...amaranth.lines.map(sourceRow));
  watch(["cell"], () => {
    byId("verilog-title").textContent =
      `Verilog: row ${state.row}'s lines of ${verilog.file}, in column 0. The other columns are alike.`;
    byId("verilog").replaceChildren(...verilog.rows[state.row].map(sourceRow));
  });
}
