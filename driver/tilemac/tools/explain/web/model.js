// A whole model: its layers on a timeline, what limits each, and what stays on the device.

const STARTING = ["quiet", "starting and ending", "Too much of the time goes to starting, and to writing the last results."];
/** For each of the profiler's limits: its colour, its name here, and what it means. */
const LIMITS = {
  array: ["dot", "the array", "The array is nearly always busy, so only a larger one would be much faster."],
  padding: ["dot", "the array, part empty", "The array is nearly always busy, but the matrices do not fill it. Sizes that are multiples of its sides would help."],
  weights: ["b", "changing weights", "The array waits for its next weights, since each set serves only a few rows of activations. More rows, as in a batch, would help."],
  reads: ["a", "the load unit", "The load unit's reading from memory sets the pace, so a wider bus would help."],
  writes: ["c", "the store unit", "The store unit's writing to memory sets the pace, so a wider bus would help."],
  vector: ["control", "the vector unit", "The vector unit sets the pace. A wider one, or fewer and longer commands, would help."],
  latency: ["quiet", "waiting for memory", "The units mostly wait for memory, because it is slow, or because there is too little other work to do meanwhile."],
  fetch: ["quiet", "fetching commands", "The array waits for its commands to come from memory. Fewer and longer ones would help."],
  drain: STARTING,
  firmware: STARTING,
  link: ["pick", "the link to the host", "The device waits for copies to and from the host. Keeping more on it would help."],
  host: ["pick", "the host", "The device waits for the host's own work. Keeping more on it would help."],
};
const UNITS = { load: ["load", "a"], matrix: ["array", "dot"], vector: ["vector", "control"], store: ["store", "c"] };
const STATES = {
  busy: "busy",
  stall_memory: "waits for memory",
  stall_token: "waits for another unit",
  stall_weights: "waits for weights",
  stall_load: "waits for loads",
  stall_store: "waits for stores",
  stall_fetch: "waits for commands",
  idle: "has no work",
  firmware: "is between submissions",
};

const { layers } = run;
/** Whether there are limits to show: the device has a clock, and had work. */
const limited = run.measured && run.length > 0;
const percent = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
const cyclesOf = (cycles) => `${run.measured ? "" : "~"}${count(cycles)}`;
const lengthOf = (layer) => layer.cost?.cycles ?? 0;
const nameOf = ({ name, part: [number, parts] }) => (parts > 1 ? `${name}, part ${number} of ${parts}` : name);
const toneOf = (layer) => (layer.where === "host" ? "pick" : (LIMITS[layer.cost?.limit]?.[0] ?? "quiet"));

function limitOf({ cost, where }) {
  if (where === "host") return "runs on the host";
  return cost ? (LIMITS[cost.limit]?.[1] ?? "not measured") : "needs no command";
}

const watchers = [];
let chosen = 0;
function choose(at) {
  chosen = clamp(at, 0, layers.length - 1);
  if (layers.length) watchers.forEach((draw) => draw(layers[chosen]));
}

function bar(name, tone, share, words) {
  const fill = element("i");
  fill.style.width = `${100 * share}%`;
  return element("div", tone, bold(name), element("span", "gauge", fill), element("span", "", words));
}

/** How busy each unit was, and what it did for the most of its other cycles. */
function showCost(place, { cycles, units, limit, macs, read, written }) {
  const work = `${plural(macs, "MAC")} in ${cyclesOf(cycles)} cycles, with ${plural(read, "byte")} read and ${count(written)} written.`;
  const bars = Object.entries(UNITS).filter(([unit]) => units?.[unit]).map(([unit, [name, tone]]) => {
    const { busy, ...others } = units[unit];
    const [state, most] = Object.entries(others).sort((one, other) => other[1] - one[1])[0];
    return bar(name, tone, busy / cycles, `busy ${percent(busy / cycles)}; ${STATES[state]} ${percent(most / cycles)}`);
  });
  place.replaceChildren(element("div", "bars", ...bars), element("p", "summary"));
  say(place.lastChild, limit ? `${work} ${LIMITS[limit][2]}` : work);
}

function showLanes() {
  const units = run.measured ? Object.keys(UNITS) : [];
  const cycles = Math.max(run.length, 1);
  const chart = timeChart(byId("lanes"), cycles, units.length + 1);
  const names = [run.measured ? "limit" : "layers", ...units.map((unit) => UNITS[unit][0])];
  byId("lane-names").append(...names.map((name) => element("div", "", name)));
  // A sliver of each layer is left out, so that neighbours of one colour stay apart.
  const span = (layer) => [layer.start, layer.start + lengthOf(layer) - Math.min(cycles / 700, lengthOf(layer) / 4)];
  chart.bars("lane", names.map((_, lane) => [0, cycles, lane + 0.08, 0.84]));
  const drawn = layers.filter((layer) => layer.cost || layer.where === "host");
  for (const tone of ["quiet", "dot", "a", "b", "c", "control", "pick"]) {
    const own = drawn.filter((layer) => toneOf(layer) === tone).map(span);
    chart.bars(tone, own.map(([start, end]) => [Math.min(start, cycles * 0.999), end, 0.08, 0.84]));
  }
  units.forEach((unit, at) => {
    const height = (layer) => (0.84 * layer.cost.units[unit].busy) / lengthOf(layer);
    const busy = layers.filter((layer) => layer.cost?.units?.[unit]);
    chart.bars(UNITS[unit][1], busy.map((layer) => [...span(layer), at + 1.92 - height(layer), height(layer)]));
  });
  showScale(cycles, run.measured ? "" : "~");
  watchers.push((layer) => chart.point(layer.start, layer.start + lengthOf(layer)));
}

/** The slider runs along the cycles, and its keys move by whole layers. */
function showSlider() {
  const slider = byId("slider");
  slider.max = Math.max(run.length - 1, 0);
  slider.addEventListener("input", () =>
    choose(layers.findIndex((layer) => layer.start + lengthOf(layer) > slider.valueAsNumber)),
  );
  slider.addEventListener("keydown", (event) => {
    if (!STEPS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    choose(chosen + STEPS[event.key]);
  });
  byId("back").addEventListener("click", () => choose(chosen - 1));
  byId("forward").addEventListener("click", () => choose(chosen + 1));
  watchers.push((layer) => {
    const limit = layer.cost?.limit ? `, limited by ${limitOf(layer)}` : "";
    const words = `: ${layer.cost ? `${cyclesOf(lengthOf(layer))} cycles${limit}` : limitOf(layer)}`;
    slider.value = layer.start;
    slider.setAttribute("aria-valuetext", nameOf(layer) + words);
    byId("cycle").textContent = `layer ${chosen + 1} of ${layers.length}`;
    say(byId("doing"), element("span", "", nameOf(layer)), words);
  });
}

function showLayers() {
  const fates = { device: "stays", host: "on the host" };
  const view = list("layer-list", {
    columns: [["layer", 6], ["cycles", 12], ["limit", 22], ["result", 12], ["operator", 20], ["name"]],
    kind: (layer) => `row ${toneOf(layer)}`,
    draw: (layer, at) => [
      ...[dim(at + 1), layer.cost ? cyclesOf(lengthOf(layer)) : "", bold(limitOf(layer)), dim(fates[layer.result] ?? "")],
      ...[layer.ops[0] + (layer.ops.length > 1 ? ", …" : ""), nameOf(layer)],
    ],
    visit: (_, at) => choose(at),
  });
  view.show(layers);
  watchers.push((layer) => {
    view.mark("now", (_, at) => at === chosen);
    view.reveal(chosen);
    byId("layer-title").textContent = `Layer ${chosen + 1}, ${nameOf(layer)}: ${layer.ops.join(", ")}`;
    const idle = layer.where === "host" ? "The host computes it, so it takes none of the device's cycles." : "It needs no command. A reshape, for example, leaves the bytes where they are.";
    if (layer.cost) return showCost(byId("layer"), layer.cost);
    byId("layer").replaceChildren(element("p", "summary"));
    say(byId("layer").firstChild, idle);
  });
}

function showLimits() {
  const timed = layers.filter((layer) => layer.cost);
  const groups = [...new Set(timed.map(limitOf))].map((name) => {
    const own = timed.filter((layer) => limitOf(layer) === name);
    return { name, own, share: own.reduce((sum, layer) => sum + lengthOf(layer), 0) / run.length };
  });
  for (const { name, own, share } of groups.sort((one, other) => other.share - one.share)) {
    byId("shares").append(bar(name, toneOf(own[0]), share, `${percent(share)}, in ${plural(own.length, "layer")}`));
  }
  showCost(byId("whole"), run.whole);
}

function showMemory() {
  const table = (id, columns, rows) =>
    byId(id).append(headings(columns), ...rows.map((row) => element("div", "row", ...cellsOf(columns, row))));
  const kinds = {
    weights: ["weights and commands", "Sent once, and there for every later run."],
    streamed: ["weights that do not fit", "Sent again for every run."],
    cache: ["key-value cache", "Room for many tokens, each of which fills a row. It never leaves."],
    scores: ["scores", "One for each token that could come next. Only the winner's number leaves."],
    state: ["state", "What one run leaves for the next."],
    arena: ["activations", "Room for the values between layers, which take turns in it."],
  };
  const held = Object.entries(kinds).filter(([kind]) => run.memory[kind]);
  table("resident", [["what", 25], ["bytes", 14], ["why"]], held.map(([kind, [name, fate]]) => [name, count(run.memory[kind]), dim(fate)]));
  const runs = run.token ? ["the prompt, with weights", "a later token"] : ["the first run", "each later run"];
  table(
    "traffic",
    [["in", 25], ["bytes sent", 14], ["bytes back", 14], ["submissions"]],
    run.traffic.map((it, at) => [runs[at], count(it.bytes_to_device), count(it.bytes_from_device), count(it.submissions)]),
  );
  const onHost = layers.filter((layer) => layer.where === "host").length;
  const trips = run.token
    ? "For each token the host sends the numbers that stand for the last one, its position, and which rows of the cache to use. " +
      "The first token also brings the commands that later ones use again."
    : onHost
      ? `The host computes ${plural(onHost, "layer")}, marked pink, whose values must cross too.`
      : "The device runs every layer.";
  say(byId("trips"), trips);
}

function showHeader() {
  const { name, token, whole, config, measured, inputs } = run;
  document.title = `${name} · tilemac explain`;
  byId("title").textContent = `${token ? "One token of " : ""}${name}, layer by layer`;
  byId("estimated").hidden = measured;
  const figures = { [measured ? "cycles" : "cycles, estimated"]: cyclesOf(whole.cycles), layers: count(layers.length), MACs: count(whole.macs) };
  if (measured) figures["of the multipliers' time is used"] = percent(whole.utilization ?? 0);
  if (whole.limit) figures["limits the whole"] = LIMITS[whole.limit][1];
  if (token) figures["cycles just to read the weights"] = count(token.bound);
  const shared = layers.filter((layer) => layer.cost).length > run.traffic[1].submissions;
  const overlap = shared && run.length > whole.cycles;
  showFrame({ sum: cyclesOf(run.length), whole: cyclesOf(whole.cycles), token, limited, overlap }, figures);
  say(byId("estimated"), ...byId("estimated").childNodes);

  const onRtl = ["sim", "cocotb"].includes(run.device);
  const how = !measured ? "Run on a copy of the device in software, which has no clock" : onRtl ? "Measured on the RTL" : "Measured by the device's own counters";
  const quoted = (text) => element("code", "", JSON.stringify(text));
  const given = token
    ? ["The model continued ", quoted(token.prompt), " with ", quoted(token.given), ". This is its next step, which reads that token and makes ", quoted(token.made), "."]
    : inputs.length
      ? ["Its inputs were made up: ", element("span", "", inputs.join("; ")), "."]
      : [];
  say(byId("source"), `${how}, with an array of ${config.rows} × ${config.cols}. `, ...given);
}

showHeader();
showLanes();
showSlider();
showLayers();
if (limited) showLimits();
showMemory();
choose(layers.reduce((best, layer, at) => (lengthOf(layer) > lengthOf(layers[best]) ? at : best), 0));
document.body.dataset.ready = "";
