// The bursts on the bus, as a chart and as lists.

const burstsNow = () => [eventOn("read")?.of, eventOn("write")?.of].filter((at) => at !== undefined);

/** A list whose items are the places of bursts. */
function burstList(id) {
  const view = list(id, {
    columns: [["burst", 6], ["asked in", 9], ["beats in", 16], ["way", 6], ["address", 11], ["of", 9], ["its bytes", 14], ["for"]],
    kind: (at) => `row ${burstTone(run.bursts[at])}`,
    draw(at) {
      const { start, data, write, address, buffer, bytes, command } = run.bursts[at];
      const purpose = dim(command === null ? "the engine" : `command ${command}`);
      const [way, where] = [write ? "write" : "read", `0x${hex(address, 8)}`];
      return [dim(at), start, cyclesText(data), way, where, bold(buffer), slice(bytes), purpose];
    },
    choose: (at) => goTo(run.bursts[at].data[0], `Burst ${at}`),
  });
  watch(["cycle", "pick"], () => {
    const now = burstsNow();
    view.mark("now", (at) => now.includes(at));
  });
  return view;
}

/** Each buffer has a band, in which its bursts lie in the order that they were asked for. */
function showBursts() {
  const area = byId("burst-chart");
  const bands = ["control", "a", "b", "c"];
  const chart = windowChart(area, bands.length);
  const [waits, beats] = [new Map(), new Map()];
  bands.forEach((tone, band) => {
    const label = area.appendChild(element("span", tone, tone === "control" ? "commands" : tone));
    label.style.top = `${(100 * (band + 0.35)) / bands.length}%`;
    const own = range(run.bursts.length).filter((at) => burstTone(run.bursts[at]) === tone);
    const pitch = Math.min(0.86 / own.length, 0.12);
    own.forEach((at, place) => {
      const [y, thickness] = [band + 0.06 + place * pitch, Math.max(pitch * 0.85, 0.03)];
      const { start, end, data } = run.bursts[at];
      waits.set(at, [start, end, y + thickness / 3, thickness / 3]);
      beats.set(at, [...data, y, thickness]);
    });
    chart.bars("lane", [[0, run.window, band + 0.02, 0.96]]);
    chart.bars(`${tone} faint`, own.map((at) => waits.get(at)));
    chart.bars(tone, own.map((at) => beats.get(at)));
  });
  area.addEventListener("click", (event) =>
    goTo(clamp(Math.floor(placeOf(event, area)[1] * run.window), 0, run.window - 1)),
  );

  const view = burstList("burst-list");
  view.show(range(run.bursts.length));
  let lit = null;
  watch(["pick"], () => {
    view.mark("lit", (at) => state.made.bursts.has(at));
    lit?.remove();
    lit = chart.bars("pick", [...state.made.bursts].map((at) => beats.get(at)));
  });
  watch(["cycle"], () => view.reveal(burstsNow()[0]));
}
