"""The program that ran: its tiling, its IR and its commands, each with the elements it covers.

A region gives a [first, one past the last] for some of `i`, `j` and `k` in c[i, j] += a[i, k] *
b[k, j]. Regions only label what was recorded.
"""

import enum
from typing import Any

from tilemac_spec import encoding
from tilemac_spec.commands import COMMAND_BYTES, OPCODE_BITS, Unit
from tilemac_spec.encoding import COMMANDS

from ...compiler import A_SLOT, B_SLOT, C_SLOT
from ...compiler.ops.matmul import matmul_kernel
from ...compiler.ops.matmul_tiling import Tiling, choose_tiling
from ...compiler.passes.lower import place
from ...compiler.tile import ir
from ...compiler.tile.printer import op_text
from ...compiler.tile.types import shape_text
from .run import Run

Data = dict[str, Any]

MATRICES = {A_SLOT: "a", B_SLOT: "b", C_SLOT: "c"}
_AXES = {"a": ("i", "k"), "b": ("k", "j"), "c": ("i", "j")}
#: Lists end here, unless more of their commands start in the window.
_MOST_LINES = 300
_MOST_TILES_A_SIDE = 32


def describe(run: Run) -> Data:
    """The compiler's steps. It is deterministic, so they are those that made the job's commands."""
    tiling = choose_tiling(run.problem, run.config)
    kernel = matmul_kernel(run.problem, tiling)
    placed = place(kernel, run.config)
    assert len(placed) * COMMAND_BYTES == len(run.job.records)
    return {
        "tiling": _tiling(tiling),
        "kernel": _kernel(kernel.ops),
        "irKey": _key(kernel.ops),
        "kernelLength": len(kernel.ops),
        "commands": _commands(run, placed),
        "commandCount": len(placed),
        "commandBytes": COMMAND_BYTES,
        "layouts": {kind.__name__: _layout(kind) for kind in COMMANDS.values()},
    }


def _tiling(tiling: Tiling) -> Data:
    cuts = {"i": tiling.m, "j": tiling.n, "k": tiling.k}
    pieces = {
        axis: [[start, start + size] for start, size in cut.pieces()[:_MOST_TILES_A_SIDE]]
        for axis, cut in cuts.items()
    }
    return pieces | {"counts": {axis: cut.parts for axis, cut in cuts.items()}}


def _region(view: ir.View) -> Data:
    """The part of a, b or c that a view of memory covers."""
    assert isinstance(view.space, int)
    matrix = MATRICES[view.space]
    down, across = _AXES[matrix]
    row, byte = divmod(view.offset, view.pitch)
    column = byte // view.type.nbytes
    return {"matrix": matrix, down: [row, row + view.rows], across: [column, column + view.columns]}


def _kernel(ops: list[ir.Op]) -> list[Data]:
    """Each operation serves the block of the result that the next store writes."""
    lines: list[Data] = []
    serves: Data = {}
    for index, op in reversed(list(enumerate(ops))):
        if isinstance(op, ir.Store):
            serves = _region(op.target)
        if index < _MOST_LINES:
            lines.append({"text": op_text(op), "serves": serves} | _moved(op))
    return lines[::-1]


def _key(ops: list[ir.Op]) -> Data:
    """The first load, and what each part of its line means."""
    load = next(op for op in ops if isinstance(op, ir.Load))
    view = load.source
    assert isinstance(view.space, int)
    slots = ", ".join(f"slot{slot} is {name}" for slot, name in MATRICES.items())
    kind = "uint8" if view.type is ir.Type.UINT8 else "int8"
    parts = [
        (str(load.tile), "A name for the tile that this line makes. Later lines use it."),
        ("load", "Copy from memory to a scratchpad. A dot multiplies, and a store copies back."),
        (f"slot{view.space}", f"Which matrix: {slots}."),
        (str(view.offset), "The byte of that matrix at which the tile starts."),
        (shape_text(view), f"The tile is {view.rows} by {view.columns}, of {kind}."),
        (f"pitch {view.pitch}", "The bytes from one row to the next, like NumPy's strides[0]."),
    ]
    return {"line": op_text(load), "parts": parts}


def _moved(op: ir.Op | ir.PlacedOp) -> Data:
    if isinstance(op, ir.Load):
        return _region(op.source)
    return _region(op.target) if isinstance(op, ir.Store) else {}


def _commands(run: Run, placed: list[ir.PlacedOp]) -> list[Data]:
    end = run.start + run.window
    spans = {span.place: span for span in run.spans if span.start < end}
    commands = []
    for index, op in enumerate(placed[: max(_MOST_LINES, max(spans, default=0) + 1)]):
        record = run.job.records[index * COMMAND_BYTES : (index + 1) * COMMAND_BYTES]
        command, span = encoding.decode(record), spans.get(index)
        values = [getattr(command, field.name) for field in encoding.layout(type(command))]
        finished = span is not None and span.finish is not None and span.finish < end
        commands.append(
            {
                "kind": type(command).__name__,
                "unit": _text(command.UNIT),
                "text": op_text(op),
                "record": record[::-1].hex(),
                "values": [f"{record[0]:#04x}", *map(_text, values)],
                "start": span.start - run.start if span else None,
                "end": span.finish + 1 - run.start if span and span.finish and finished else None,
            }
            | (_dot(op, placed[:index]) if isinstance(op, ir.Dot) else _moved(op))
        )
    return commands


def _dot(dot: ir.Dot[ir.View], earlier: list[ir.PlacedOp]) -> Data:
    (a, a_loads), (b, b_loads) = _trace(dot.a, earlier), _trace(dot.b, earlier)
    return {"i": a["i"], "j": b["j"], "k": a["k"], "loads": a_loads + b_loads}


def _trace(operand: ir.View, earlier: list[ir.PlacedOp]) -> tuple[Data, list[int]]:
    """The region of memory that an operand on the chip is a copy of, and the loads that made it."""
    loads = [
        (index, op)
        for index, op in reversed(list(enumerate(earlier)))
        if isinstance(op, ir.Load) and op.tile.space is operand.space
    ]
    for _, load in loads:
        row, column = divmod(operand.offset - load.tile.offset, load.tile.pitch)
        if 0 <= row < load.tile.rows and column < load.tile.columns:
            region = _region(load.source.part(row, operand.rows, column, operand.columns))
            break
    else:
        raise AssertionError(f"nothing loads {operand}")

    down, across = _AXES[region["matrix"]]
    missing, found = operand.rows * operand.columns, []
    for index, load in loads:
        loaded = _region(load.source)
        shared = _overlap(loaded[down], region[down]) * _overlap(loaded[across], region[across])
        if shared and missing > 0:
            missing -= shared
            found.append(index)
    return region, found


def _overlap(one: list[int], other: list[int]) -> int:
    return max(0, min(one[1], other[1]) - max(one[0], other[0]))


def _layout(kind: Any) -> list[Data]:
    opcode = {"name": "opcode", "offset": 0, "width": OPCODE_BITS, "doc": "The kind of command."}
    fields = encoding.layout(kind)
    return [opcode, *({key: getattr(field, key) for key in opcode} for field in fields)]


def _text(value: int) -> str:
    if isinstance(value, Unit) and not value:
        return "none"
    return str(value.name).lower() if isinstance(value, enum.Enum) else str(int(value))
