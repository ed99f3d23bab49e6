// The timeline that drives every view: a lane for each part, and what that part does now.

const CYCLES_A_SECOND = 14;

/** A chart along the window, whose cursor is at the present cycle. */
function windowChart(parent, height) {
  const chart = timeChart(parent, run.window, height);
  watch(["cycle"], () => chart.point(state.cycle, state.cycle + 1));
  return chart;
}

/** Words that have not changed keep their links, so that one can be clicked while the run plays. */
const retell = (place, words) => place.textContent === words || say(place, words);

function showLanes() {
  const tracks = Object.keys(TRACKS);
  const chart = windowChart(byId("lanes"), tracks.length + 1);
  const inLane = (lane) => ([start, end]) => [start, end, lane + 0.12, 0.76];
  chart.bars("lane", range(tracks.length + 1).map((lane) => inLane(lane)([0, run.window])));
  tracks.forEach((track, lane) => {
    const { name, tone } = TRACKS[track];
    const styleOf = (event) => `${tone(event)} ${isWaiting(event) ? "faint" : ""}`;
    for (const style of new Set(run.events[track].map(styleOf))) {
      const events = run.events[track].filter((event) => styleOf(event) === style);
      chart.bars(style, events.map(({ start, end }) => inLane(lane)([start, end])));
    }
    byId("lane-names").append(element("div", "", name));
    const says = Object.assign(element("dd"), { id: `now-${track}` });
    const line = byId("readout").appendChild(element("div", "", element("dt"), says));
    say(line.firstChild, name);
    const part = document.querySelector(`#map [data-track=${track}]`);
    watch(["cycle"], () => {
      const event = eventOn(track);
      retell(says, doing(track));
      line.classList.toggle("asleep", ["wait", "sleep"].includes(event?.kind));
      line.classList.toggle("idle", !event && track !== "array");
      part?.classList.toggle("now", Boolean(event) && !isWaiting(event));
    });
  });
  watch(["cycle"], () => retell(byId("doing"), PHASES[eventOn("phase").kind]));

  const name = byId("lane-names").appendChild(element("div", "picked"));
  let own = null;
  watch(["pick"], () => {
    const { bursts, passes } = state.made;
    const spans = [...bursts].map((at) => run.bursts[at].data);
    own?.remove();
    own = chart.bars("pick", [...spans, ...passes.map(({ cycle }) => [cycle, cycle + 1])].map(inLane(tracks.length)));
    name.textContent = pickedName().replace(" ", "");
  });
}

/** A line through the lanes at each of three moments. Their labels make way for one another. */
function showMarks() {
  const marks = { doorbell: run.doorbell, "first multiply": run.firstMultiply, fence: run.fence };
  const labels = Object.entries(marks).map(([name, cycle]) => {
    const share = Math.min((cycle + 0.5) / run.window, 1);
    if (cycle < run.window) byId("lanes").appendChild(element("div", "mark")).style.left = `${100 * share}%`;
    const text = `${name} ${count(cycle)}${cycle < run.window ? "" : " →"}`;
    return [byId("marks").appendChild(button("", () => goTo(cycle, `The ${name}`), text)), share];
  });
  new ResizeObserver(() => {
    const [width, sizes] = [byId("marks").clientWidth, labels.map(([label]) => label.offsetWidth + 8)];
    let free = 0;
    labels.forEach(([label, share], at) => {
      const room = width + 8 - sizes.slice(at).reduce((sum, size) => sum + size);
      const left = Math.max(free, Math.min(share * width - sizes[at] / 2, room));
      label.style.left = `${left}px`;
      free = left + sizes[at];
    });
  }).observe(byId("marks"));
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
    slider.setAttribute("aria-valuetext", `cycle ${state.cycle}. The array: ${doing("array")}`);
    byId("cycle").textContent = `cycle ${state.cycle}`;
  });
}
