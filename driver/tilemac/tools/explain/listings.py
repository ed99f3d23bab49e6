"""The sources that the page quotes: the firmware's C, and one MAC in Amaranth and in Verilog."""

import inspect
import re
from collections.abc import Iterable
from pathlib import Path

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Number, String

from tilemac_fw.build import firmware
from tilemac_fw.disassembly import disassemble
from tilemac_fw.image import Image
from tilemac_hw.engine.matrix import array

from ..ip.block import block
from .program import Data
from .run import CELL_REGISTERS, COLUMN, Run

_CLASSES = {Comment: "comment", Keyword: "keyword", Number: "number", String: "string"}
#: A statement of a module as Yosys writes it: a line, and those that are indented under it.
_STATEMENT = re.compile(r"^  \S.*\n(?:    .*\n)*(?:  end\n)?", re.MULTILINE)
_TEMPORARY = re.compile(r"\b_\d+_\b")
_DEFINED = re.compile(r"(\w+)(?: <?= |;)")


def describe(run: Run) -> Data:
    """The instructions of the window with their source files, and the MAC."""
    return _firmware(run) | {"mac": {"amaranth": _amaranth(), "verilog": _verilog(run)}}


def highlight(text: str, language: str, numbers: Iterable[int] | None = None) -> list[Data]:
    """Numbered lines, each as [CSS class, text] tokens."""
    lines: list[list[list[str]]] = [[]]
    for kind, token in get_lexer_by_name(language, stripnl=False).get_tokens(text):
        name = next((name for parent, name in _CLASSES.items() if kind in parent), "")
        for at, part in enumerate(token.split("\n")):
            if at:
                lines.append([])
            if lines[-1] and lines[-1][-1][0] == name:
                lines[-1][-1][1] += part
            elif part:
                lines[-1].append([name, part])
    numbered = zip(numbers or range(1, len(lines)), lines[:-1], strict=False)
    return [{"number": number, "line": line} for number, line in numbered]


def _firmware(run: Run) -> Data:
    image = Image(firmware())
    instructions, sources = [], {}
    for cycle, address, word in run.fetches:
        line = next(line for line in image.lines if address in line.addresses)
        name = Path(line.file).name
        if name not in sources:
            sources[name] = highlight((image.path.parent / name).read_text(encoding="utf-8"), "c")
        instructions.append(
            {"cycle": cycle - run.start, "address": address, "text": disassemble(word, address)}
            | {"file": name, "line": line.number}
        )
    return {"instructions": instructions, "sources": sources}


def _amaranth() -> Data:
    """The part of a Column's `elaborate` from its registers to its sum."""
    lines, first = inspect.getsourcelines(array.Column.elaborate)
    start = next((at for at, line in enumerate(lines) if "= registers(" in line), 0)
    text = "".join(line.removeprefix(8 * " ") for line in lines[start:-1])
    numbers = range(first + start, first + len(lines))
    return {
        "file": "tilemac_hw/engine/matrix/array.py",
        "lines": highlight(text, "python", numbers),
    }


def _verilog(run: Run) -> Data:
    path = block(run.config).verilog
    text = path.read_text(encoding="utf-8")
    start = text.index(f"module \\tilemac.{COLUMN}0 ")
    module, first = text[start : text.index("endmodule", start)], text.count("\n", 0, start) + 1
    statements = [
        (first + module.count("\n", 0, found.start()), found[0], defined[1])
        for found in _STATEMENT.finditer(module)
        if (defined := _DEFINED.search(found[0]))
    ]
    rows = [_one_row(statements, row) for row in range(run.config.rows)]
    return {"file": path.name, "rows": rows}


def _one_row(statements: list[tuple[int, str, str]], row: int) -> list[Data]:
    """The statements that define a row's registers, and the temporaries that those read."""
    names = {f"{register}_{row}" for register in CELL_REGISTERS}
    for _, text, defined in statements:
        if defined in names:
            names |= set(_TEMPORARY.findall(text))
    lines = {
        number + at: line.removeprefix("  ")
        for number, text, defined in statements
        if defined in names
        for at, line in enumerate(text.splitlines(keepends=True))
    }
    return highlight("".join(lines.values()), "verilog", lines)
