"""Commands, matrices and instructions as text."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from tilemac_fw.disassembly import disassemble
from tilemac_fw.image import Image
from tilemac_sim.debug.machine import Snapshot
from tilemac_sim.model.accesses import Space
from tilemac_sim.probe.events import Fetch
from tilemac_spec.commands import Command

from ...compiler.assembly import command_text

#: The rows and columns shown of a matrix whose size the user did not choose.
_GLIMPSE = 16


def command(value: Command | None) -> str:
    """A command as the assembler would take it."""
    if value is None:
        return "an illegal command"
    return command_text(value, {}).capitalize()


def matrix(block: Snapshot, *, whole: bool = True, marked: np.ndarray | None = None) -> str:
    """The values in columns, after each row's address. A star follows those that are `marked`."""
    marks = np.zeros(block.values.shape, bool) if marked is None else marked
    first = np.argwhere(marks)[0] // _GLIMPSE * _GLIMPSE if marks.any() else (0, 0)
    rows, columns = (
        range(size) if whole else range(size)[start : start + _GLIMPSE]
        for start, size in zip(first, marks.shape, strict=True)
    )
    part = np.ix_(rows, columns)
    values = block.values[part].astype(str).tolist()
    width = max(len(value) for row in values for value in row)
    label = str if block.space is Space.ACCUMULATORS else hex
    title = f"{block.values.dtype}, by {block.space.value}"
    if len(rows) * len(columns) < marks.size:
        title += f": rows {rows[0]} to {rows[-1]} and columns {columns[0]} to {columns[-1]}"
        title += f" of {marks.shape[0]} x {marks.shape[1]}"
    lines = [title]
    for row, numbers, stars in zip(rows, values, marks[part].tolist(), strict=True):
        cells = (
            f"{n:>{width}}{'*' if star else ' '}" for n, star in zip(numbers, stars, strict=True)
        )
        lines.append(f"{label(block.starts[row]):>10}:  {' '.join(cells)}".rstrip())
    return "\n".join(lines)


def instructions(fetches: Iterable[Fetch], image: Image) -> Iterator[str]:
    """Each instruction with its cycle, under the line of C that it came from."""
    locate, last = functools.cache(image.locate), ""
    for cycle, address, word in fetches:
        line = locate(address).partition(", ")[2].replace(", `", "  ", 1).removesuffix("`")
        if line and line != last:
            yield line
        last = line
        yield f"{cycle:>10}  {address:#06x}  {disassemble(word, address)}"
