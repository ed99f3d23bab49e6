// The timeline that drives every view, and the chart of bursts that shares its axis.

const CYCLES_A_SECOND = 14;

/** A drawing whose x is the cycle, with a cursor at the present one. */
function timeChart(parent, height) {
  const viewBox = `0 0 ${run.window} ${height}`;
  const chart = shape("svg", { viewBox, preserveAspectRatio: "none", "aria-hidden": true });
  const cursor = element("div", "cursor");
  parent.append(chart, cursor);
  watch(["cycle"], () => (cursor.style.left = `${(100 * (state.cycle + 0.5)) / run.window}%`));
  return (className, start, end, y, thickness) => {
    const width = Math.max(0, Math.min(end ?? Infinity, run.window) - start);
    const attributes = { class: className, x: start, width, y, height: thickness };
    return chart.appendChild(shape("rect", attributes));
  };
}

const burstTone = (burst) => (burst.buffer in AXES ? burst.buffer : "control");

function showLanes() {
  const lanes = ["host", "firmware", "bus", "load", "matrix", "store", "picked"];
  const names = lanes.map((lane) => element("div", lane === "picked" ? "picked" : "", lane));
  byId("lane-names").append(...names);
  const draw = timeChart(byId("lanes"), lanes.length);
  const bar = (lane, className, start, end) =>
    draw(className, start, end, lanes.indexOf(lane) + 0.12, 0.76);
  for (const lane of lanes) bar(lane, "lane", 0, run.window);
  for (const { cycle } of run.accesses) bar("host", "control full", cycle, cycle + 2);
  for (const { cycle } of run.instructions) bar("firmware", "control full", cycle, cycle + 2);
  const bursts = run.bursts.map((burst) => bar("bus", burstTone(burst), ...burst.data));
  // A unit starts its next command before the last has drained. A bar starts where the last ended.
  const free = { load: 0, matrix: 0, store: 0 };
  const commands = run.commands.map((command) => {
    const start = Math.max(command.start ?? run.window, free[command.unit]);
    free[command.unit] = command.end ?? run.window;
    return bar(command.unit, toneOf(command), start, free[command.unit] - 1);
  });

  let ticks = [];
  watch(["pick"], () => {
    const { made } = state;
    mark(bursts, run.bursts, "lit", (burst) => made.bursts.has(burst));
    mark(commands, run.commands, "lit", (_, index) => made.commands.has(index));
    ticks.forEach((tick) => tick.remove());
    const spans = [...made.bursts].map((burst) => burst.data);
    ticks = [
      ...spans.map((span) => bar("picked", "pick", ...span)),
      ...made.passes.map(({ cycle }) => bar("picked", "pick full", cycle, cycle + run.window / 400)),
    ];
    names.at(-1).textContent = pickedName().replace(" ", "");
  });
}

function doing() {
  const oldest = (unit) => run.commands.find((command) => command.unit === unit && isNow(command));
  const running = ["load", "matrix", "store"].map(oldest).filter(Boolean);
  if (running.length) return running.map(describe).join("  ·  ");
  if (state.cycle <= run.doorbell) return "the driver writes the ring and the doorbell";
  if (state.cycle < run.bursts[0].start) return "the control block hands the job to the engine";
  if (state.cycle >= run.fence) return "the driver reads the fence";
  const finished = run.commands.every(({ end }) => end !== null && end <= state.cycle);
  return finished ? "the control block signals the fence" : "the engine fetches commands";
}

function showSlider() {
  const [slider, play] = [byId("slider"), byId("play")];
  let timer = null;
  function stop() {
    clearInterval(timer);
    [timer, play.textContent] = [null, "Play"];
  }
  function start() {
    if (state.cycle === run.window - 1) goTo(0);
    const step = () => (state.cycle < run.window - 1 ? goTo(state.cycle + 1) : stop());
    [timer, play.textContent] = [setInterval(step, 1000 / CYCLES_A_SECOND), "Pause"];
  }
  function seek(cycle) {
    stop();
    goTo(cycle);
  }
  slider.max = run.window - 1;
  slider.addEventListener("input", () => seek(slider.valueAsNumber));
  play.addEventListener("click", () => (timer === null ? start() : stop()));
  byId("back").addEventListener("click", () => seek(state.cycle - 1));
  byId("forward").addEventListener("click", () => seek(state.cycle + 1));
  watch(["cycle"], () => {
    slider.value = state.cycle;
    byId("cycle").textContent = `cycle ${state.cycle}`;
    byId("doing").textContent = doing();
  });
}

function burstText({ start, write, address, beats, buffer, bytes, command }) {
  return [
    dim(`${String(start).padStart(6)}  `),
    `${write ? "write" : "read "} 0x${hex(address, 8)}  ${plural(beats, "beat").padEnd(9)} `,
    bold(buffer.padEnd(9)),
    `bytes ${slice(bytes)}`.padEnd(20),
    dim(command === null ? "" : `for command ${command}`),
  ];
}

/** Each buffer has a band, in which its bursts lie in the order that they were asked for. */
function showBursts() {
  const chart = byId("burst-chart");
  const bands = ["control", "a", "b", "c"];
  const draw = timeChart(chart, bands.length);
  const bars = new Map();
  bands.forEach((tone, band) => {
    const label = chart.appendChild(element("span", tone, tone === "control" ? "commands" : tone));
    label.style.top = `${(100 * (band + 0.35)) / bands.length}%`;
    draw("lane", 0, run.window, band + 0.02, 0.96);
    const bursts = run.bursts.filter((burst) => burstTone(burst) === tone);
    const pitch = Math.min(0.86 / bursts.length, 0.12);
    bursts.forEach((burst, at) => {
      const [y, thickness] = [band + 0.06 + at * pitch, Math.max(pitch * 0.85, 0.03)];
      const wait = draw(`wait ${tone}`, burst.start, burst.end, y + thickness / 3, thickness / 3);
      bars.set(burst, [wait, draw(tone, ...burst.data, y, thickness)]);
    });
  });
  chart.addEventListener("click", (event) => goTo(placeOf(event, chart)[1] * run.window));

  const rows = run.bursts.map((burst) =>
    button(`row ${burstTone(burst)}`, () => goTo(burst.data[0]), ...burstText(burst)),
  );
  byId("burst-list").append(...rows);
  watch(["pick"], () => {
    const lit = (burst) => state.made.bursts.has(burst);
    mark(rows, run.bursts, "lit", lit);
    for (const [burst, pair] of bars) mark(pair, pair, "lit", () => lit(burst));
    // What is drawn last lies on top.
    for (const burst of state.made.bursts) chart.querySelector("svg").append(...bars.get(burst));
  });
  watch(["cycle"], () => {
    mark(rows, run.bursts, "now", isNow);
    reveal(rows[run.bursts.findIndex((burst) => burst.end > state.cycle)]);
  });
}
