// The events in words. The timeline and the views say each thing in the same way.

/** The axes of each matrix, down and then across. */
const AXES = { a: ["i", "k"], b: ["k", "j"], c: ["i", "j"] };

const toneOf = (op) => op.matrix ?? "dot";
const burstTone = (burst) => (burst.buffer in AXES ? burst.buffer : "control");
const partOf = (name, op) => `${name}[${AXES[name].map((axis) => slice(op[axis])).join(", ")}]`;
const cyclesText = ([start, end]) => (end - start > 1 ? `${start} to ${end - 1}` : `${start}`);

/** When a command is at work. The window may not hold its end. */
function workText(at) {
  if (!atWork.has(at)) return "after the window";
  const [start, end] = atWork.get(at);
  if (run.commands[at].end === null) return `from cycle ${start} on`;
  return `in ${end - start > 1 ? "cycles" : "cycle"} ${cyclesText([start, end])}`;
}

const describe = (op) =>
  op.unit === "matrix" ? `multiply ${partOf("a", op)} by ${partOf("b", op)}` : `${op.unit} ${partOf(op.matrix, op)}`;

const PHASES = {
  submit: "The driver writes the job into the ring, and then the doorbell.",
  take: "The control block takes the job from the ring.",
  fetch: "The engine fetches the job's bindings and first commands.",
  load: "The first operands are on their way. Nothing is multiplied yet.",
  multiply: "The units work through the tiles.",
  store: "All is multiplied, and the last results go to memory.",
  answer: "All is sent. The engine waits for memory to answer its last writes.",
  signal: "The engine is done. The fence has yet to move.",
  check: "The fence has moved. The driver wakes, and checks the job.",
};

function beatText({ of, beat, start }) {
  const { buffer, beats } = run.bursts[of];
  return `beat ${beat + state.cycle - start + 1} of ${beats} in burst ${of}, of ${buffer}`;
}

const transferText = (prepare, move) => ({ kind, of }) =>
  `${kind === "move" ? move : prepare} ${partOf(run.commands[of].matrix, run.commands[of])} (command ${of})`;

/** For each track: its name on the timeline, an event's colour, and what an event says. */
const TRACKS = {
  host: {
    name: "driver",
    tone: () => "control",
    say: ({ kind, of }) =>
      kind === "wait" ? "waits for the interrupt" : `${run.accesses[of].write ? "writes" : "reads"} ${run.accesses[of].name}`,
  },
  firmware: {
    name: "firmware",
    tone: () => "control",
    say: ({ kind, of }) => `${kind === "sleep" ? "sleeps, in" : "runs"} the instruction ${run.instructions[of].text}`,
  },
  read: { name: "bus in", tone: ({ of }) => burstTone(run.bursts[of]), say: beatText },
  load: { name: "load", tone: ({ of }) => toneOf(run.commands[of]), say: transferText("waits for", "loads") },
  array: {
    name: "array",
    tone: () => "dot",
    say({ kind }) {
      if (kind === "drain") return "nothing enters, and the last rows move on";
      const vector = vectorIn(0);
      return `a[${vector.i}, ${slice(vector.k)}] enters, and meets ${partOf("b", vector)} (command ${vector.command})`;
    },
  },
  store: { name: "store", tone: () => "c", say: transferText("gathers", "stores") },
  write: { name: "bus out", tone: () => "c", say: beatText },
};

/** Events in which a part has work, but moves nothing. */
const isWaiting = ({ kind }) => ["wait", "sleep", "prepare", "drain"].includes(kind);

function doing(track) {
  const event = eventOn(track);
  return event ? TRACKS[track].say(event) : "idle";
}
