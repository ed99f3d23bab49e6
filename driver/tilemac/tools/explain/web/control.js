// The control path: the host's register accesses, and the firmware's instructions.

/** A list of things that each happen in one cycle, in order. */
function momentList(id, moments) {
  const view = list(id, {
    columns: [["cycle", 8], ["what happens", 38], ["meaning"]],
    kind: () => "row control",
    draw({ cycle, write, text, name, doc }) {
      const said = text === undefined ? [bold(name)] : [write ? "write " : "read ", bold(name), ` = ${text}`];
      return [dim(cycle), said, dim(doc)];
    },
    choose: ({ cycle }) => goTo(cycle),
  });
  view.show(moments);
  watch(["cycle"], () => {
    view.mark("now", ({ cycle }) => cycle === state.cycle);
    view.mark("later", ({ cycle }) => cycle > state.cycle);
  });
}

function showRegisters() {
  const moments = [...run.milestones, ...run.accesses].sort((one, other) => one.cycle - other.cycle);
  momentList("submit", moments.filter(({ cycle }) => cycle < run.firstMultiply));
  momentList("finish", moments.filter(({ cycle }) => cycle >= run.firstMultiply));
}

function showFirmware() {
  const view = list("instructions", {
    columns: [["cycle", 8], ["address", 8], ["instruction"]],
    kind: () => "row control",
    draw: ({ cycle, address, text }) => [dim(cycle < 0 ? "before" : cycle), dim(hex(address, 4)), text],
    choose: ({ cycle }) => goTo(Math.max(cycle, 0)),
  });
  view.show(run.instructions);
  const source = list("c-source", { draw: sourceLine });
  let shown = null;
  watch(["cycle"], () => {
    const { of } = eventOn("firmware");
    const { file, line } = run.instructions[of];
    view.mark("now", (_, at) => at === of);
    view.mark("later", (_, at) => at > of);
    view.reveal(of);
    if (file !== shown) source.show(run.sources[(shown = file)]);
    byId("c-file").textContent = `The C that they came from: ${file}, line ${line}`;
    source.mark("now", ({ number }) => number === line);
    source.reveal(line - 1);
  });
}
