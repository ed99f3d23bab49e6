// The three matrices as heat maps, and the tiles that the compiler cut them into.

/** The axes of each matrix, down and then across. */
const AXES = { a: ["i", "k"], b: ["k", "j"], c: ["i", "j"] };
const MOST_NUMBERED = 10;

/** A captioned rectangle of so many rows and columns, in which boxes can be placed. */
function plane(name, rows, columns, caption) {
  const area = element("div", "plane");
  area.style.aspectRatio = clamp(columns / rows, 0.75, 4);
  const figure = element("figure", name, element("figcaption", "", bold(name), ` ${caption}`), area);
  function place(box, op) {
    box.hidden = !op;
    if (!op) return;
    const [down, across] = AXES[name].map((axis) => op[axis]);
    Object.assign(box.style, {
      top: `${(100 * down[0]) / rows}%`,
      height: `${(100 * (down[1] - down[0])) / rows}%`,
      left: `${(100 * across[0]) / columns}%`,
      width: `${(100 * (across[1] - across[0])) / columns}%`,
    });
  }
  function box(className, op) {
    const made = area.appendChild(element("div", `box ${className}`));
    place(made, op);
    return made;
  }
  return { figure, area, box, place };
}

const equation = (a, b, c) => [a, element("span", "", "@"), b, element("span", "", "="), c];

/** The cycle in which memory took each element of the result that the page shows. */
function arrivals() {
  const { values, pitch } = run.matrices.c;
  const cycles = values.map((row) => row.map(() => Infinity));
  for (const { bytes, end } of run.bursts.filter((burst) => burst.buffer === "c")) {
    for (let at = bytes[0]; at < bytes[1]; at += 4) {
      const [row, column] = [cycles[Math.floor(at / pitch)], (at % pitch) / 4];
      if (row && column < row.length) row[column] = end;
    }
  }
  return cycles;
}

/** A matrix, darker where it is larger. Elements that are not `present` yet are faint. */
function heatMap(name, present = () => true) {
  const { values, shape: size, dtype } = run.matrices[name];
  const [rows, columns] = [values.length, values[0].length];
  const part = rows < size[0] || columns < size[1] ? `[:${rows}, :${columns}] of ` : "";
  const map = plane(name, rows, columns, `${part}${size.join(" × ")} ${dtype}`);
  const canvas = Object.assign(element("canvas"), { width: columns, height: rows });
  map.area.append(canvas);
  const flat = values.flat();
  const numbered = Math.max(rows, columns) <= MOST_NUMBERED;
  if (numbered) {
    const numbers = element("div", "numbers", ...flat.map((value) => element("span", "", value)));
    numbers.style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
    numbers.style.setProperty("--columns", Math.max(columns, 4));
    map.area.append(numbers);
  }

  const [low, high] = [Math.min(...flat), Math.max(...flat)];
  map.paint = () => {
    const pen = canvas.getContext("2d");
    pen.clearRect(0, 0, columns, rows);
    pen.fillStyle = getComputedStyle(document.body).getPropertyValue(`--${name}`);
    flat.forEach((value, at) => {
      const [row, column] = [Math.floor(at / columns), at % columns];
      const strength = 0.1 + ((numbered ? 0.4 : 0.85) * (value - low)) / (high - low || 1);
      pen.globalAlpha = strength * (present(row, column) ? 1 : 0.3);
      pen.fillRect(column, row, 1, 1);
    });
  };
  map.paint();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", map.paint);

  const [working, picked] = [map.box("working"), map.box("pick")];
  watch(["cycle"], () => {
    const vector = vectorIn(0, state.cycle);
    map.place(working, vector && { ...vector, i: [vector.i, vector.i + 1] });
  });
  watch(["pick"], () => {
    const { i, j } = state;
    map.place(picked, { i: [i, i + 1], j: [j, j + 1], k: [0, name === "a" ? columns : rows] });
  });
  if (name === "c") makePickable(map.area, rows, columns);
  return map;
}

function makePickable(area, rows, columns) {
  area.tabIndex = 0;
  area.setAttribute("role", "application");
  area.setAttribute("aria-label", "The result. Arrow keys pick an element; Enter goes to its cycle.");
  area.addEventListener("click", (event) => {
    const [down, across] = placeOf(event, area);
    pick(Math.floor(down * rows), Math.floor(across * columns));
  });
  onArrows(area, (down, across) => pick(state.i + down, state.j + across));
  const visit = () => state.made.passes.length && goTo(state.made.passes[0].cycle);
  area.addEventListener("dblclick", visit);
  area.addEventListener("keydown", (event) => event.key === "Enter" && visit());
}

function showPython() {
  byId("call").append(...run.call.flatMap(({ line }) => [...tokens(line), "\n"]));
  const arrived = arrivals();
  const result = heatMap("c", (i, j) => arrived[i][j] <= state.cycle);
  watch(["cycle"], result.paint);
  byId("operands").append(...equation(heatMap("a").figure, heatMap("b").figure, result.figure));
  watch(["pick"], () => {
    const { commands, bursts, passes } = state.made;
    const terms = passes.reduce((sum, pass) => sum + pass.terms.length, 0);
    const started = [...commands].filter((index) => run.commands[index].start !== null);
    byId("summary").replaceChildren(
      element("span", "picked", `${pickedName()} = ${run.matrices.c.values[state.i][state.j]}`),
      run.window < run.length ? ". In this window it has " : " took ",
      `${plural(started.length, "command")}, ${plural(bursts.size, "burst")} and `,
      `${plural(terms, "product")}, in ${plural(passes.length, "cycle")} of one column of the array.`,
    );
  });
}

function showTiling() {
  const { tiling } = run;
  const figures = Object.entries(AXES).map(([name, [down, across]]) => {
    const tiles = plural(tiling.counts[down] * tiling.counts[across], "tile");
    const map = plane(name, tiling[down].at(-1)[1], tiling[across].at(-1)[1], `in ${tiles}`);
    const pieces = tiling[down].flatMap((first) =>
      tiling[across].map((second) => ({ [down]: first, [across]: second })),
    );
    const boxes = pieces.map((piece) => map.box("tile", piece));
    watch(["pick"], () => mark(boxes, pieces, "lit", (op) => touches(op, state.i, state.j)));
    const moves = run.commands.filter((command) => command.matrix === name);
    const dots = run.commands.filter((command) => command.unit === "matrix");
    const [moving, working] = [map.box("busy"), map.box("working")];
    watch(["cycle"], () => {
      map.place(moving, moves.find(isNow));
      map.place(working, dots.find(isNow));
    });
    return map.figure;
  });
  byId("tiles").append(...equation(...figures));
  const longest = (axis) => tiling[axis][0][1];
  const cut = Object.keys(tiling.counts).some((axis) => tiling[axis].length < tiling.counts[axis]);
  byId("cuts").textContent =
    `Blocks of up to ${longest("i")} × ${longest("j")} results, each summed ` +
    `${plural(longest("k"), "term")} at a time. Solid colour is on its way to or ` +
    `from memory now, and a dashed outline is in the array.${cut ? " Only the first tiles are drawn." : ""}`;
}
