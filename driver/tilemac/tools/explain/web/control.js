// The control path: the host's register accesses, and the firmware's instructions.

/** Fills a list with events, in order of their cycles. `changed` hears which is the latest. */
function eventList(id, events, contents, changed = () => {}) {
  const rows = events.map((event) => {
    const when = dim(`${event.cycle < 0 ? "before" : event.cycle}`.padStart(6) + "  ");
    return button("row control", () => goTo(event.cycle), when, ...contents(event));
  });
  byId(id).append(...rows);
  watch(["cycle"], () => {
    const latest = events.findLastIndex((event) => event.cycle <= state.cycle);
    mark(rows, events, "now", (_, at) => at === latest);
    mark(rows, events, "later", (_, at) => at > latest);
    reveal(rows[latest]);
    changed(events[Math.max(latest, 0)]);
  });
}

function accessText({ write, address, value, name, doc }) {
  if (address === undefined) return [bold(name.padEnd(42)), dim(doc)];
  const access = `${write ? "write" : "read "} 0x${hex(address, 4)} `;
  return [access, bold(name.padEnd(17)), `0x${hex(value, 1)}`.padEnd(12), dim(doc)];
}

function showRegisters() {
  const before = run.accesses.filter((access) => access.cycle <= run.doorbell);
  const after = run.accesses.filter((access) => access.cycle > run.doorbell);
  const inOrder = [...run.milestones, ...after].sort((one, other) => one.cycle - other.cycle);
  eventList("submit", before, accessText);
  eventList("finish", inOrder, accessText);
}

function showFirmware() {
  let [file, rows] = [null, []];
  const text = ({ address, text }) => [dim(`${hex(address, 4)}  `), text];
  eventList("instructions", run.instructions, text, (instruction) => {
    if (instruction.file !== file) {
      file = instruction.file;
      rows = (run.sources[file] ?? []).map(sourceRow);
      byId("c-source").replaceChildren(...rows);
    }
    byId("c-file").textContent = `${file}, line ${instruction.line}`;
    mark(rows, rows, "now", (_, at) => at + 1 === instruction.line);
    reveal(rows[instruction.line - 1]);
  });
}
