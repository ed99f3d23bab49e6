// Lists. Each is one stop of the Tab key, inside which the arrow keys choose a line.

/** A longer list draws this many lines at a time. */
const PAGE = 200;

/** A line of cells. `columns` has a [heading, width in characters] for each. */
function cellsOf(columns, contents) {
  return contents.map((content, at) => {
    const cell = element("span", "field-cell", ...[content].flat());
    if (columns[at][1]) cell.style.width = `${columns[at][1]}ch`;
    else cell.classList.add("rest");
    return cell;
  });
}

const headings = (columns) =>
  element("div", "row heading", ...cellsOf(columns, columns.map(([name]) => name)));

/**
 * `draw(item, at)` gives a line's cells, or with no `columns` its contents, and `kind(item)` its
 * classes. `choose` hears of a click or Enter, and `visit` of each line that the keys reach.
 */
function list(id, { columns, draw, kind = () => "row", choose = () => {}, visit = () => {} }) {
  const box = byId(id);
  const title = box.previousElementSibling;
  title.id ||= `${id}-heading`;
  box.tabIndex = 0;
  box.setAttribute("role", "listbox");
  box.setAttribute("aria-labelledby", title.id);
  let [items, rows, first, cursor, revealed, unlisted] = [[], [], 0, 0, null, 0];
  const tests = new Map();
  const apply = (test, name) =>
    rows.forEach((row, at) => row.classList.toggle(name, Boolean(test(items[first + at], first + at))));

  function line(item, at) {
    const contents = draw(item, at);
    const row = element("div", kind(item), ...(columns ? cellsOf(columns, contents) : contents));
    row.id = `${id}-${at}`;
    row.setAttribute("role", "option");
    row.addEventListener("click", () => (point(at), choose(item, at)));
    return row;
  }
  function more(amount, words, at) {
    const row = element("div", "row more", dim(`… ${count(amount)} ${words}`));
    if (at !== null) row.addEventListener("click", () => point(at));
    return amount > 0 ? [row] : [];
  }
  function fill() {
    rows = items.slice(first, first + PAGE).map((item, at) => line(item, first + at));
    const next = first + rows.length;
    box.replaceChildren(
      ...(columns ? [headings(columns)] : []),
      ...more(first, "earlier", first - 1),
      ...rows,
      ...more(items.length - next, "later", next),
      ...more(next < items.length ? 0 : unlisted, "more, which the page leaves out", null),
    );
    tests.forEach(apply);
  }
  /** Scrolls the list, and not the page, until this line shows. */
  function bring(at) {
    if (!within(at, [first, first + PAGE])) {
      first = Math.max(0, at - PAGE / 2);
      fill();
    }
    if (revealed === null) {
      requestAnimationFrame(() => {
        const [row, heading] = [rows[revealed - first], columns ? box.firstChild.offsetHeight : 0];
        revealed = null;
        const top = (row?.offsetTop ?? 0) - box.scrollTop;
        if (row && (top < heading || top + row.offsetHeight > box.clientHeight)) {
          box.scrollTop = row.offsetTop - Math.max(heading, box.clientHeight / 3);
        }
      });
    }
    revealed = at;
  }
  function point(at) {
    if (!items.length) return;
    cursor = clamp(at, 0, items.length - 1);
    bring(cursor);
    box.setAttribute("aria-activedescendant", `${id}-${cursor}`);
    markRows("cursor", (_, place) => place === cursor);
    visit(items[cursor], cursor);
  }
  function markRows(name, test) {
    tests.set(name, test);
    apply(test, name);
  }

  box.addEventListener("focus", () => box.matches(":focus-visible") && point(cursor));
  box.addEventListener("keydown", (event) => {
    if (event.altKey || event.metaKey || !items.length) return;
    const step = STEPS[event.key];
    if (step) point(cursor + step);
    else if (event.key === "Enter" || event.key === " ") choose(items[cursor], cursor);
    else return;
    event.preventDefault();
  });
  return {
    mark: markRows,
    show(shown, leftOut = 0) {
      [items, first, cursor, unlisted] = [shown, 0, 0, leftOut];
      box.removeAttribute("aria-activedescendant");
      fill();
    },
    /** The list follows the timeline, unless the reader is in it. */
    reveal(at) {
      if (!within(at ?? -1, [0, items.length]) || document.activeElement === box) return;
      bring((cursor = at));
    },
  };
}
