// What both kinds of page have: their data, links to terms and sections, and a timeline's frame.

const run = JSON.parse(byId("run").textContent);

/** Where Escape goes back to, and the button that does the same. */
let origin = null;
const goBack = button("return", () => leave(), "↩ Back to where you were");

function leave() {
  goBack.remove();
  if (origin) scrollTo(0, origin.scrolled);
  (origin?.link.isConnected ? origin.link : byId("slider")).focus();
  origin = null;
}

/** A link that moves the focus. A plain one would leave the page, inside a notebook's frame. */
function linkTo(target, ...children) {
  const link = Object.assign(element("a", "", ...children), { href: `#${target.id}` });
  target.tabIndex = -1;
  link.addEventListener("click", (event) => {
    event.preventDefault();
    goBack.remove();
    origin = { link, scrolled: scrollY };
    const sentence = target.closest("p, li");
    if (sentence) sentence.append(goBack);
    target.scrollIntoView({ block: sentence ? "center" : "start" });
    target.focus({ preventScroll: true });
  });
  return link;
}

/** The terms that the page defines. */
const terms = [];
/** For each section, the terms that its fixed words neither define nor link to. */
const unlinked = new Map();

/** Makes a link of each term's first use in these elements' own text. It gives the terms that it did not find. */
function linkTerms(places, wanted) {
  return wanted.filter(({ dfn, pattern }) => {
    const texts = places.flatMap((place) => [...place.childNodes]).filter((node) => node.nodeType === Node.TEXT_NODE);
    const text = texts.find((node) => pattern.test(node.data));
    if (!text) return true;
    const { 0: word, index } = pattern.exec(text.data);
    const sentences = dfn.closest("p, li").dataset.words;
    const link = Object.assign(linkTo(dfn, word), { className: "use", title: sentences });
    // The timeline's words change in every cycle, and its controls should stay a few presses of Tab apart.
    if (byId("time").contains(text)) link.tabIndex = -1;
    text.replaceWith(text.data.slice(0, index), link, text.data.slice(index + word.length));
    return false;
  });
}

/** Gives an element new words, with links to their terms. What a user named goes in an element, which has none. */
function say(place, ...words) {
  place.replaceChildren(...words);
  linkTerms([place], unlinked.get(place.closest("section")) ?? terms);
}

/** Call it before any view is drawn. A part with `data-only` is removed unless that fact is true. */
function showFrame(facts, figures) {
  for (const part of document.querySelectorAll("[data-only]")) if (!facts[part.dataset.only]) part.remove();
  for (const blank of document.querySelectorAll("[data-fact]")) blank.textContent = facts[blank.dataset.fact];
  for (const dfn of document.querySelectorAll("dfn")) {
    const [name, paragraph] = [dfn.dataset.term ?? dfn.textContent, dfn.closest("p, li")];
    dfn.id = `term-${name.replaceAll(" ", "-")}`;
    paragraph.dataset.words = paragraph.textContent.replace(/\s+/g, " ").trim();
    terms.push({ dfn, pattern: new RegExp(`\\b${name.replace(" ", "\\s+")}s?\\b`, "i") });
  }
  for (const section of document.querySelectorAll("section")) {
    const places = [...section.querySelectorAll(".words p:not(.gpu), .words li, .caption")];
    unlinked.set(section, linkTerms(places, terms.filter(({ dfn }) => !section.contains(dfn))));
    const heading = section.querySelector("h2");
    heading.id = `section-${section.id}`;
    byId("layers").append(linkTo(heading, heading.textContent));
  }
  for (const [name, value] of Object.entries(figures)) {
    const figure = byId("figures").appendChild(element("div", "", element("dt"), element("dd")));
    say(figure.firstChild, name);
    say(figure.lastChild, value);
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
    else if (row !== focused && top < 8) scrollBy(0, top - 8);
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
