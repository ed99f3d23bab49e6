// What both kinds of page have: their data, links to terms and sections, and a timeline's frame.

const run = JSON.parse(byId("run").textContent);

/** Where Escape goes back to, and the button that does the same. */
let origin = null;
const goBack = button("return", () => leave(), "↩ Back to where you were");

function leave() {
  goBack.remove();
  (origin?.isConnected ? origin : byId("slider")).focus();
  origin = null;
}

/** A link that moves the focus. A plain one would leave the page, inside a notebook's frame. */
function linkTo(target, ...children) {
  const link = Object.assign(element("a", "", ...children), { href: `#${target.id}` });
  target.tabIndex = -1;
  link.addEventListener("click", (event) => {
    event.preventDefault();
    origin = link;
    const sentence = target.closest("p, li");
    if (sentence) sentence.append(goBack);
    target.scrollIntoView({ block: sentence ? "center" : "start" });
    target.focus({ preventScroll: true });
  });
  return link;
}

/** In each section, a term's first use becomes a link to where it is defined. */
function linkTerms() {
  const terms = [...document.querySelectorAll("dfn")].map((dfn) => {
    const name = dfn.dataset.term ?? dfn.textContent;
    dfn.id = `term-${name.replaceAll(" ", "-")}`;
    const sentences = dfn.closest("p, li").textContent.replace(/\s+/g, " ").trim();
    return { dfn, sentences, pattern: new RegExp(`\\b${name.replace(" ", "\\s+")}s?\\b`, "i") };
  });
  for (const section of document.querySelectorAll("section")) {
    for (const { dfn, sentences, pattern } of terms.filter(({ dfn }) => !section.contains(dfn))) {
      const texts = [...section.querySelectorAll(".words p:not(.gpu), .words li")]
        .flatMap((paragraph) => [...paragraph.childNodes])
        .filter((node) => node.nodeType === Node.TEXT_NODE);
      const text = texts.find((node) => pattern.test(node.data));
      if (!text) continue;
      const { 0: word, index } = pattern.exec(text.data);
      const link = Object.assign(linkTo(dfn, word), { className: "use", title: sentences });
      text.replaceWith(text.data.slice(0, index), link, text.data.slice(index + word.length));
    }
  }
}

/** Call it before any view is drawn, so that only the page's own words are searched for terms. */
function showFrame(facts, figures) {
  linkTerms();
  for (const blank of document.querySelectorAll("[data-fact]")) blank.textContent = facts[blank.dataset.fact];
  for (const [name, value] of Object.entries(figures)) {
    byId("figures").append(element("div", "", element("dt", "", name), element("dd", "", value)));
  }
  for (const heading of document.querySelectorAll("section h2")) {
    heading.id = `${heading.closest("section").id}-title`;
    byId("layers").append(linkTo(heading, heading.textContent));
  }
  document.addEventListener("keydown", (event) => event.key === "Escape" && leave());
  keepFocusInSight();
}

/** The timeline covers the foot of the screen, and a browser takes what is under it to be in view. */
function keepFocusInSight() {
  const time = byId("time");
  new ResizeObserver(() => {
    document.documentElement.style.setProperty("--time", `${time.offsetHeight}px`);
  }).observe(time);
  function lift() {
    const focused = document.activeElement;
    if (time.contains(focused) || !focused.matches(":focus-visible")) return;
    const row = focused.querySelector(".cell.chosen") ?? focused;
    const { top, bottom } = row.getBoundingClientRect();
    const covered = bottom + 8 - time.getBoundingClientRect().top;
    if (covered > 0) scrollBy(0, Math.min(covered, top - 8));
  }
  document.addEventListener("focusin", lift);
  document.addEventListener("keyup", lift);
}

/** A drawing whose x is the cycle. It gives the means to draw bars, and to move its cursor. */
function timeChart(parent, cycles, height) {
  const viewBox = `0 0 ${cycles} ${height}`;
  const chart = shape("svg", { viewBox, preserveAspectRatio: "none", "aria-hidden": true });
  const cursor = element("div", "time-cursor");
  parent.append(chart, cursor);
  return {
    /** Each bar is [start, end, y, thickness]. None is too short to see. */
    bars(className, bars) {
      const outline = ([start, end, y, thickness]) => {
        const width = Math.max(Math.min(end, cycles) - start, cycles / 900);
        return `M${start} ${y}h${width}v${thickness}h${-width}z`;
      };
      const d = bars.filter(([start]) => start < cycles).map(outline).join("");
      return chart.appendChild(shape("path", { class: `bar ${className}`, d }));
    },
    point(start, end) {
      cursor.style.left = `${(100 * start) / cycles}%`;
      cursor.style.width = `${(100 * (end - start)) / cycles}%`;
    },
  };
}

/** Round numbers of cycles along the timeline's foot. */
function showScale(cycles, prefix = "") {
  const power = 10 ** Math.floor(Math.log10(Math.max(cycles / 5, 1)));
  const step = [1, 2, 5, 10].map((it) => it * power).find((it) => cycles / it <= 6);
  for (let cycle = 0; cycle < cycles * 0.92; cycle += step) {
    const text = cycles < 1e4 ? count(cycle) : cycle.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
    const tick = byId("scale").appendChild(element("span", "", cycle ? prefix + text : "cycle 0"));
    tick.style.left = `${(100 * cycle) / cycles}%`;
  }
}
