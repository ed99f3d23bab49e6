// The program: its IR, and each command's bits.

/** A line of IR, with its operation in bold. */
function irText(text) {
  return text.split(/\b(load|dot|store)\b/).map((part, at) => (at % 2 ? bold(part) : part));
}

/** Marks the commands that are at work, and those that made the picked element. */
function followCommands(view) {
  view.show(run.commands, run.commandCount - run.commands.length);
  watch(["pick"], () => view.mark("lit", (_, at) => state.made.commands.has(at)));
  watch(["cycle"], () => {
    const now = commandsNow();
    view.mark("now", (_, at) => now.includes(at));
    view.reveal(now[0]);
  });
}

function showIr() {
  byId("key-line").append(...irText(run.irKey.line));
  for (const [part, meaning] of run.irKey.parts) {
    byId("key").append(element("dt", "", part));
    say(byId("key").appendChild(element("dd")), meaning);
  }
  const kind = (op) => `row ${toneOf(op)}`;
  const written = list("kernel", {
    columns: [["line", 8], ["operation"]],
    kind,
    draw: (op, at) => [dim(at), irText(op.text)],
  });
  written.show(run.kernel, run.kernelLength - run.kernel.length);
  watch(["pick"], () => {
    const mine = (op) => touches(op.serves, state.i, state.j);
    written.mark("lit", mine);
    written.reveal(run.kernel.findIndex(mine));
  });
  const draw = (command, at) => [dim(at), irText(command.text)];
  const choose = (_, at) => goToCommand(at);
  followCommands(list("placed", { columns: [["command", 8], ["operation"]], kind, draw, choose }));
}

/** A command's fields, each with its value and its bits, the highest on the left. */
function fieldsOf({ record, kind, values }) {
  const whole = BigInt(`0x${record}`);
  return run.layouts[kind].map((field, place) => {
    const bit = (at) => (whole >> BigInt(field.offset + field.width - 1 - at)) & 1n;
    return { ...field, value: values[place], bits: range(field.width).map(bit) };
  });
}

function showCommands() {
  const fields = list("bits", {
    kind: ({ bits }) => `field ${bits.some(Boolean) ? "" : "zero"}`,
    draw: ({ name, value, bits }) => [name, bold(value), element("div", "", ...bits.map((bit) => element("i", bit ? "one" : "")))],
    visit({ name, offset, width, doc }) {
      const bits = width > 1 ? `bits ${offset} to ${offset + width - 1}` : `bit ${offset}`;
      say(byId("field-doc"), bold(name), `, ${bits}: ${doc}`);
    },
  });
  const chips = list("command-list", {
    kind: (command) => `chip ${toneOf(command)}`,
    draw: (command, at) => [`${at} ${command.kind}`],
    visit: (_, at) => open(at),
    choose: (_, at) => (goToCommand(at), open(at)),
  });
  followCommands(chips);

  let shown = null;
  function open(at) {
    if (at === shown) return;
    const command = run.commands[(shown = at)];
    byId("command-title").textContent = `The bits of command ${at}: ${describe(command)}, ${workText(at)}`;
    byId("bits").className = `bits ${command.matrix ?? "control"}`;
    fields.show(fieldsOf(command));
    byId("field-doc").textContent = "Each box is a field: a name, its value and its bits. Choose one for its meaning. The bits after these are 0.";
    chips.mark("chosen", (_, place) => place === at);
  }
  watch(["cycle"], () => open(commandsNow()[0] ?? shown ?? 0));
}
