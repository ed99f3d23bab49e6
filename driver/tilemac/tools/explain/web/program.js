// The program: its IR, and each command's bits.

const toneOf = (op) => op.matrix ?? "dot";

function describe({ unit, matrix, i, j, k }) {
  const part = (name) => `${name}[${AXES[name].map((axis) => slice({ i, j, k }[axis])).join(", ")}]`;
  return unit === "matrix" ? `multiply ${part("a")} by ${part("b")}` : `${unit} ${part(matrix)}`;
}

/** A line of IR, with its operation in bold. */
function irText(text) {
  return text.split(/\b(load|dot|store)\b/).map((part, at) => (at % 2 ? bold(part) : part));
}

function noteRest(list, shown, all) {
  if (shown < all) list.append(element("div", "row", dim(`… and ${count(all - shown)} more`)));
}

function showIr() {
  const written = run.kernel.map((op) => element("div", `row ${toneOf(op)}`, ...irText(op.text)));
  byId("kernel").append(...written);
  noteRest(byId("kernel"), written.length, run.kernelLength);

  const placed = run.commands.map((command, index) =>
    button(
      `row ${toneOf(command)}`,
      () => command.start === null || goTo(command.start),
      dim(`${String(index).padStart(3)}  `),
      ...irText(command.text),
    ),
  );
  byId("placed").append(...placed);
  noteRest(byId("placed"), placed.length, run.commandCount);

  watch(["pick"], () => {
    const mine = (op) => touches(op.serves, state.i, state.j);
    mark(written, run.kernel, "lit", mine);
    mark(placed, run.commands, "lit", (_, index) => state.made.commands.has(index));
    reveal(written[run.kernel.findIndex(mine)]);
  });
  watch(["cycle"], () => {
    mark(placed, run.commands, "now", isNow);
    reveal(placed[run.commands.findIndex(isNow)]);
  });
}

/** One field of a command: its name, its value, and its bits with the highest on the left. */
function fieldView(record, { name, offset, width, doc }, value) {
  const bit = (at) => (record >> BigInt(offset + width - 1 - at)) & 1n;
  const bits = range(width).map((at) => element("i", bit(at) ? "one" : ""));
  const explain = () => {
    byId("field-doc").textContent = `${name}, bits ${offset} to ${offset + width - 1}: ${doc}`;
  };
  const zero = bits.every((made) => !made.className);
  const view = button(`field ${zero ? "zero" : ""}`, explain, name, bold(value));
  view.append(element("div", "", ...bits));
  view.addEventListener("mouseenter", explain);
  return view;
}

function showCommands() {
  let shown = null;
  const chips = run.commands.map((command, index) => {
    const choose = () => {
      if (command.start !== null) goTo(command.start);
      open(index);
    };
    return button(toneOf(command), choose, `${index} ${command.kind}`);
  });
  byId("command-list").append(...chips);

  function open(index) {
    if (index === shown) return;
    shown = index;
    const command = run.commands[index];
    const { start, end, kind, values } = command;
    const when = start === null ? "after this window" : `from cycle ${start}`;
    byId("command-title").textContent =
      `Command ${index}: ${describe(command)}, ${when}${end === null ? "" : ` to ${end - 1}`}`;
    const record = BigInt(`0x${command.record}`);
    const fields = run.layouts[kind].map((field, at) => fieldView(record, field, values[at]));
    byId("bits").className = `bits ${command.matrix ?? "control"}`;
    byId("bits").replaceChildren(...fields);
    byId("field-doc").textContent = "Point at a field for its meaning. The bits after these are 0.";
    mark(chips, run.commands, "chosen", (_, at) => at === index);
    reveal(chips[index]);
  }

  watch(["pick"], () => mark(chips, run.commands, "lit", (_, at) => state.made.commands.has(at)));
  watch(["cycle"], () => {
    mark(chips, run.commands, "now", isNow);
    const inArray = vectorIn(0, state.cycle)?.command;
    const latest = run.commands.findLastIndex(({ start }) => start !== null && start <= state.cycle);
    const running = run.commands.findIndex(isNow);
    open(inArray ?? (running < 0 ? Math.max(latest, 0) : running));
  });
}
