"""Tables of numbers, as spreadsheets, pandas and numpy.savetxt save them.

What could be read in two ways is refused with its line, and never guessed.
"""

import array
import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import report
from .formats import Source

MAX_BYTES = 1 << 27
#: The characters at the end of a file in which its last row is sought.
_TAIL = 1 << 20
#: A comma comes last, since beside any other separator it is a decimal comma.
_SEPARATORS = "\t;|,"
_NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf|infinity|nan)", re.I | re.A)
_INTEGER = re.compile(r"[-+]?\d{1,19}", re.A)
#: 1,234 is a thousand and more in one country, and one and a bit in the next.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
#: A value that is missing or formatted, and that must not pass for a column's name.
_SPOILT_VALUE = re.compile(r"\W*\d[\d\W]*|#.*[!?]|#?n/?a|null|none|true|false|[-?]", re.I)


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(source: Source) -> np.ndarray:
    """The rows and columns: int64 if each number is written as an integer, or else float64."""
    path = source.path
    if source.size > MAX_BYTES:
        raise ValueError(
            f"{path} has {source.size:,} bytes, and the limit for text is {MAX_BYTES:,}; "
            "save the array with numpy.save"
        )
    # Digits are the same in all 8-bit encodings, so only a heading can have a character replaced.
    text = source.stream.read().decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError(f"{path} is not text in UTF-8; if it is UTF-16, save it as CSV UTF-8")
    separator = _separator(text)
    rows = _rows(path, text, separator)
    heading, first = _heading(path, rows)
    # A title of one cell above two columns could also be the name of one with decimal commas.
    ruler = heading if heading and separator and heading.line == first.line - 1 else first
    # pandas and R leave the heading's first cell empty above the rows' labels.
    labelled = bool(heading and not heading.cells[0] and first.cells[0])
    margin, width = 1 if labelled else _first_filled(ruler), len(ruler.cells)
    if margin == width:
        raise ValueError(f"{path}, line {first.line}: it has a label and no number")
    _report_heading(path, heading, first, labelled)

    numbers = _Numbers(path, separator)
    for row in itertools.chain([first], rows):
        if len(row.cells) != width or (not labelled and any(row.cells[:margin])):
            found, wanted = (len(it.cells) - _first_filled(it) for it in (row, ruler))
            raise ValueError(
                f"{path}, line {row.line}: it has {found} cells, and line {ruler.line} has "
                f"{wanted}; fill every cell, and leave an empty line below a title"
            )
        for column in range(margin, width):
            numbers.add(row.cells[column], row.line, column + 1)
    return numbers.finish().reshape(-1, width - margin)


def _separator(text: str) -> str | None:
    """That of the last line with a number, which is no title or heading. None stands for spaces."""
    lines = [line for line in text.rstrip()[-_TAIL:].splitlines() if not _is_comment(line)]
    last = next((line for line in reversed(lines) if _NUMBER.search(line)), "")
    unquoted = re.sub(r'"[^"]*"', "", last).strip()
    # Some writers put a tab after each comma.
    return next((mark for mark in _SEPARATORS if mark in unquoted.replace(",\t", ",")), None)


def _is_comment(line: str) -> bool:
    return line.startswith(("# ", "sep="))


def _rows(path: Path, text: str, separator: str | None) -> Iterator[_Row]:
    """The rows that hold anything, without the empty cells at their ends."""
    lines = ("" if _is_comment(line) else line for line in io.StringIO(text, newline=None))
    reader = csv.reader(lines, delimiter=separator or " ", skipinitialspace=True)
    try:
        for record in reader:
            cells = [cell.strip().replace("\N{MINUS SIGN}", "-") for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield _Row(reader.line_num, cells)
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}") from None


def _first_filled(row: _Row) -> int:
    return next(column for column, cell in enumerate(row.cells) if cell)


def _heading(path: Path, rows: Iterator[_Row]) -> tuple[_Row | None, _Row]:
    """The row of column names, if there is one, and the first row of numbers."""
    heading = None
    for row in rows:
        if not row.cells[0] and _counts_up(row.cells[1:]) and heading is None:
            heading = row  # pandas numbers the columns that have no names.
        elif any(_NUMBER.fullmatch(cell) or _SPOILT_VALUE.fullmatch(cell) for cell in row.cells):
            return heading, row
        else:
            heading = row
    raise ValueError(f"{path} has no row of numbers")


def _counts_up(cells: list[str]) -> bool:
    return bool(cells) and cells == list(map(str, range(len(cells))))


def _report_heading(path: Path, heading: _Row | None, first: _Row, labelled: bool) -> None:
    if heading is not None:
        labels = "; the first column has no name, so it is taken as labels" if labelled else ""
        report.note(f"{path}: the numbers begin on line {first.line}, below a heading{labels}")
    elif len(first.cells) > 1 and _counts_up(first.cells):
        report.warn(
            f"{path}: line {first.line} counts up from 0, and is read as numbers; "
            "if it is the heading that pandas writes, save with header=False"
        )


class _Numbers:
    """Gathers the cells' values, and checks that their points and commas can mean one thing."""

    def __init__(self, path: Path, separator: str | None) -> None:
        self._path = path
        self._values: array.array = array.array("q")
        #: Where each decimal mark is first used, and whether any use cannot be one of grouping.
        self._marks: dict[str, str] = {}
        #: Semicolons come from countries where a point may group thousands.
        self._doubtful = ",." if separator == ";" else ","
        self._is_decimal = False

    def add(self, cell: str, line: int, column: int) -> None:
        if _INTEGER.fullmatch(cell) and abs(whole := int(cell)) < 2**63:
            self._values.append(whole)
            return
        place = f"line {line}, column {column}"
        if not _NUMBER.fullmatch(cell):
            problem = f"{cell[:40]!r} is not a number" if cell else "the cell is empty"
            raise ValueError(
                f"{self._path}, {place}: {problem}; below its heading a table must hold only "
                "plain numbers, with no labels, units or thousands separators"
            )
        if mark := "." if "." in cell else "," if "," in cell else "":
            self._marks.setdefault(mark, f"{place}: {cell!r}")
            self._is_decimal = self._is_decimal or not _GROUPED.fullmatch(cell)
        if self._values.typecode == "q":
            self._values = array.array("d", self._values)
        self._values.append(float(cell.replace(",", ".")))

    def finish(self) -> np.ndarray:
        if len(self._marks) > 1:
            raise ValueError(
                f"{self._path} has numbers with a point ({self._marks['.']}) and with a comma "
                f"({self._marks[',']}); use one decimal mark, and no thousands separators"
            )
        for mark, place in self._marks.items():
            if mark in self._doubtful and not self._is_decimal:
                raise ValueError(
                    f"{self._path}, {place} may have a decimal mark or a thousands separator; "
                    "save it with decimal points, commas between cells, and no thousands separators"
                )
        return np.array(self._values)
