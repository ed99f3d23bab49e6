// The three matrices as heat maps, and the tiles that the compiler cut them into.

const MOST_NUMBERED = 10;

/** A captioned rectangle of so many rows and columns, in which boxes can be placed. */
function plane(name, rows, columns, caption) {
  const area = element("div", "plane");
  area.style.aspectRatio = clamp(columns / rows, 0.75, 4);
  const figure = element("figure", name, element("figcaption", "", bold(name), ` ${caption}`), area);
  function place(box, op) {
    box.hidden = !op;
    box.title = op ? partOf(name, op) : "";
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

/** The row of `a` that enters the array now, with the weights that it meets, as a region. */
function entering() {
  const vector = vectorIn(0);
  return vector && { ...vector, i: [vector.i, vector.i + 1] };
}

/** A matrix, darker where it is larger. What is not `present` yet is faint, and what the window lacks is grey. */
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
    numbers.style.setProperty("--letters", columns * (0.6 + Math.max(...flat.map((value) => `${value}`.length))));
    map.area.append(numbers);
  }

  const [low, high] = [Math.min(...flat), Math.max(...flat)];
  map.paint = () => {
    const pen = canvas.getContext("2d");
    pen.clearRect(0, 0, columns, rows);
    const [own, grey] = [name, "soft"].map((tone) => getComputedStyle(document.body).getPropertyValue(`--${tone}`));
    flat.forEach((value, at) => {
      const [row, column] = [Math.floor(at / columns), at % columns];
      const strength = 0.1 + ((numbered ? 0.4 : 0.85) * (value - low)) / (high - low || 1);
      const beyond = name === "c" && stored[row][column] === Infinity;
      pen.fillStyle = beyond ? grey : own;
      pen.globalAlpha = beyond ? 0.15 : strength * (present(row, column) ? 1 : 0.35);
      pen.fillRect(column, row, 1, 1);
    });
  };
  map.paint();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", map.paint);

  const [working, picked] = [map.box("working"), map.box("pick")];
  watch(["cycle"], () => map.place(working, entering()));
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
  const visit = () => goTo(state.made.passes[0]?.cycle, `The first product of ${pickedName()}`);
  area.addEventListener("dblclick", visit);
  area.addEventListener("keydown", (event) => event.key === "Enter" && visit());
}

/** Two boxes in which to type an element's indices. */
function showPicker(form) {
  const { values, shape: size } = run.matrices.c;
  const limits = [values.length, values[0].length];
  const [i, j] = ["row", "column"].map((name, at) => {
    const input = Object.assign(element("input"), { type: "number", min: 0, max: limits[at] - 1, name, inputMode: "numeric" });
    input.setAttribute("aria-label", `The ${name} of the element to pick`);
    return input;
  });
  form.append("Click an element of c, use the arrow keys on it, or type: ", element("code", "", "c[", i, ", ", j, "]"));
  form.addEventListener("input", () => {
    if (i.value === "" || j.value === "") return;
    const whole = limits.every((limit, at) => limit === size[at]);
    if (form.checkValidity()) pick(i.valueAsNumber, j.valueAsNumber);
    else notify(`${whole ? "c has" : "Of c, the page holds"} rows 0 to ${limits[0] - 1} and columns 0 to ${limits[1] - 1}.`);
  });
  watch(["pick"], () => {
    for (const [input, value] of [[i, state.i], [j, state.j]]) if (input.valueAsNumber !== value) input.value = value;
  });
}

function showPython() {
  byId("call").append(...[...run.call, ...run.check].flatMap(({ line }) => [...tokens(line), "\n"]));
  const result = heatMap("c", (i, j) => stored[i][j] <= state.cycle);
  const cycles = stored.flat();
  const arrived = result.figure.appendChild(element("p", "caption"));
  arrived.id = "arrived";
  const [rows, columns] = run.matrices.c.shape;
  const all = `${cycles.length < rows * columns ? "these " : ""}${count(cycles.length)}`;
  watch(["cycle"], () => {
    const text = `${count(cycles.filter((cycle) => cycle <= state.cycle).length)} of ${all} in memory`;
    if (text === arrived.textContent) return;
    arrived.textContent = text;
    result.paint();
  });
  const covered = cycles.filter(Number.isFinite).length;
  byId("coverage").hidden = covered === cycles.length;
  byId("coverage").textContent =
    `The window follows the ${plural(covered, "green element")} of c from first load to store. The grey ones are finished after it.`;
  byId("operands").append(...equation(heatMap("a").figure, heatMap("b").figure, result.figure));
  document.querySelectorAll(".picker").forEach(showPicker);
  const listed = linkTo(byId("section-result"), "See them all.");
  watch(["pick"], () => {
    const { commands, bursts, passes } = state.made;
    const terms = passes.reduce((sum, pass) => sum + pass.terms.length, 0);
    const started = [...commands].filter((index) => atWork.has(index));
    say(
      byId("summary"),
      element("span", "picked", `${pickedName()} = ${run.matrices.c.values[state.i][state.j]}`),
      stored[state.i][state.j] === Infinity ? ". In this window it has " : " took ",
      `${plural(started.length, "command")}, ${plural(bursts.size, "burst")} and `,
      `${plural(terms, "product")}, in ${plural(passes.length, "cycle")} of one column of the array. `,
      listed,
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
    const [moving, working] = [map.box("busy"), map.box("working")];
    watch(["cycle"], () => {
      map.place(moving, commandsNow().map((at) => run.commands[at]).find((op) => op.matrix === name));
      map.place(working, entering());
    });
    return map.figure;
  });
  byId("tiles").append(...equation(...figures));
  const longest = (axis) => tiling[axis][0][1];
  const cut = Object.keys(tiling.counts).some((axis) => tiling[axis].length < tiling.counts[axis]);
  say(
    byId("cuts"),
    `A tile of c has up to ${longest("i")} × ${longest("j")} elements, each summed ${plural(longest("k"), "term")} at a time. ` +
      "Solid colour is being loaded or stored now. Pink outlines the picked element's tiles, and the other " +
      `outlines are what enters the array.${cut ? " Only the first tiles are drawn." : ""}`,
  );
}
