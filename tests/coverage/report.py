"""Adds up Verilator's coverage files, and tabulates them by module."""

import collections
import re

KINDS = ("lines", "toggles")
#: Sentinel is another project's, and each of these is one design in several copies.
_ONE_MODULE = re.compile(r"(?<=\.cpu)\..*|\.fifo$|(?<=\.ring)_\d|(?<=\.column)_\d|\.from_\d_to_\d")
_ASSIGNMENT = re.compile(r"^ *(?:if \(.*\) )?[^ /(].* <?= ")


class Coverage:
    """Every point that Verilator counts, and those that some run has reached."""

    def __init__(self):
        self._points, self._reached = set(), set()

    def add(self, file):
        """Take in one run. Each record is `C 'fields' count`."""
        for record in file.read_text().splitlines()[1:]:
            point, _, count = record.rpartition(" ")
            self._points.add(point)
            if count != "0":
                self._reached.add(point)

    def by_module(self, verilog):
        """For each module and kind, whether each line or each edge of each bit was reached."""
        lines = verilog.splitlines()
        found = collections.defaultdict(lambda: {kind: {} for kind in KINDS})
        for point in self._points:
            fields = dict(field.split("\2", 1) for field in point[3:-1].split("\1")[1:])
            module = found[_module(fields["h"])]
            if fields["t"] == "toggle":
                module["toggles"][fields["h"], fields["o"]] = point in self._reached
            else:
                for number in _numbers(fields.get("S", "")):
                    if _ASSIGNMENT.match(text := lines[number - 1]):
                        module["lines"][number, text.strip()] = point in self._reached
        return dict(sorted(found.items()))


def table(modules):
    """A row for each module, and totals for the engine, the control block and the whole."""
    rows = [f"{'module':46}{'lines':>22}{'toggles':>22}"]
    groups = [(name, [name]) for name in modules]
    for part in ("engine", "control", "control.core.cpu", ""):
        inside = [name for name in modules if name.startswith(part)]
        groups.append((f"all of {part or 'the design'}", inside))
    for label, names in groups:
        cells = ([hit for name in names for hit in modules[name][kind].values()] for kind in KINDS)
        rows.append(f"{label:46}" + "".join(f"{_share(cell):>22}" for cell in cells))
    return "\n".join(rows)


def uncovered(modules):
    """Each line that never ran, and each signal's bits that never both rose and fell."""
    rows = []
    for name, module in modules.items():
        lines = sorted(line for line, hit in module["lines"].items() if not hit)
        rows += [f"{name}: line {number}: {text}" for number, text in lines]
        bits = collections.defaultdict(set)
        for (_, edge), hit in module["toggles"].items():
            if not hit:
                signal, index = re.fullmatch(r"(.*?)(?:\[(\d+)\])?:\d->\d", edge).groups("0")
                bits[_unmangled(signal)].add(int(index))
        rows += [f"{name}: {signal}: bits {_runs(bits[signal])}" for signal in sorted(bits)]
    return "\n".join(rows)


def _module(instance):
    path = re.sub(r"\$\d+", "", instance.partition("tilemac")[2].lstrip("."))
    return _ONE_MODULE.sub("", path) or "top"


def _unmangled(name):
    return re.sub(r"__0([0-9A-F]{2})", lambda code: chr(int(code[1], 16)), name)


def _numbers(spans):
    for span in filter(None, spans.split(",")):
        first, _, last = span.partition("-")
        yield from range(int(first), int(last or first) + 1)


def _runs(numbers):
    firsts = sorted(number for number in numbers if number - 1 not in numbers)
    lasts = sorted(number for number in numbers if number + 1 not in numbers)
    return ", ".join(f"{a}-{b}" if a < b else f"{a}" for a, b in zip(firsts, lasts, strict=True))


def _share(hits):
    return f"{sum(hits)}/{len(hits)} {sum(hits) / len(hits):6.1%}" if hits else "-"
