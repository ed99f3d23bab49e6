// Making elements. Strings only ever become text nodes, so no name can become markup.

const byId = (id) => document.getElementById(id);
const count = (value) => value.toLocaleString("en-US");
const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const hex = (value, digits) => value.toString(16).padStart(digits, "0");
const range = (length) => Array.from({ length }, (_, at) => at);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
/** Spans are [first, one past the last], as in Python. */
const within = (value, [low, high]) => low <= value && value < high;
const slice = ([low, high]) => `${low}:${high}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", action);
  return made;
}

const dim = (text) => element("span", "dim", text);
const bold = (text) => element("b", "", text);

/** A line of source, which comes as [kind, text] tokens. */
const tokens = (line) => line.map(([kind, text]) => element("span", kind, text));
const sourceLine = ({ number, line }) => [dim(number), element("span", "rest", ...tokens(line))];
const sourceRow = (numbered) => element("div", "row", ...sourceLine(numbered));

/** Gives a class to each element whose item passes the test, and takes it from the others. */
function mark(elements, items, className, test) {
  elements.forEach((made, at) => made.classList.toggle(className, Boolean(test(items[at], at))));
}

/** How far each key moves along a list. */
const STEPS = {
  ...{ ArrowUp: -1, ArrowLeft: -1, PageUp: -10, Home: -Infinity },
  ...{ ArrowDown: 1, ArrowRight: 1, PageDown: 10, End: Infinity },
};

/** Calls `move(down, across)` for the arrow keys. */
function onArrows(target, move) {
  const steps = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
  target.addEventListener("keydown", (event) => {
    if (!steps[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    move(...steps[event.key]);
  });
}

/** Where a click fell in an element, as fractions of its height and its width. */
function placeOf(event, target) {
  const box = target.getBoundingClientRect();
  return [(event.clientY - box.top) / box.height, (event.clientX - box.left) / box.width];
}
