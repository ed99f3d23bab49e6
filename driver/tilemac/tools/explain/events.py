"""What the hardware did, as plain data. Cycles count from the start of the call."""

import base64
import itertools
import zlib
from collections.abc import Iterator

import numpy as np

from tilemac_sim.probe.events import Access, Burst
from tilemac_spec.mailbox import ENTRY_BYTES, MAILBOX, Entry
from tilemac_spec.registers import HOST

from .program import MATRICES, Data
from .run import ACCUMULATORS, CELL_REGISTERS, COLUMN, WRITTEN_ROW, Run, sum_delay, write_delay
from .tracks import tracks

_REGISTERS = {register.address: register for register in HOST}
_ENTRY_DOCS = (
    "How many commands there are.",
    "The address of the commands.",
    "The address of the bindings: where a, b and c lie.",
    "Stays 0, unless the job fails.",
)
#: The spec describes these for a driver's author. Any other keeps the spec's words.
_REGISTER_DOCS = {
    "doorbell": f"How far the ring is filled, in bytes. An entry has {ENTRY_BYTES}.",
    "fence": "How much of the ring is finished.",
    "notices": "How many times the device has had news for the driver.",
    "noticed": "How much of that news the driver has seen. Writing it ends the interrupt.",
    "progress": "Cycles in which the engine moved data. If it stops rising, the device is stuck.",
    "status": "Bits that say whether the firmware and the engine are well.",
    "session": "A mark that the driver left. If it has gone, the device was reset.",
}
#: These hold addresses or bits. The others hold counts.
_HEXADECIMAL = ("first", "second", "status", "session")


def describe(run: Run, commands: list[Data]) -> Data:
    """The record of the window's events, what they refer to, and the fence wherever it falls."""
    end = run.start + run.window
    fenced, position = run.fence.rows()[-1]
    raised = int(run.interrupt.cycles[run.interrupt["irq"] == 1][-1])
    assert run.job.end is not None
    # The counter counts just those cycles in which the two registers differ.
    moments = {"doorbell": fenced - run.cycles, "taken": run.job.start, "done": run.job.end}
    moments = {name: at - run.start for name, at in (moments | {"fence": fenced}).items()}
    moments["irq"] = raised - run.start
    milestones = {
        "doorbell": (f"the doorbell moves to {position}", "It is now ahead of the fence."),
        "taken": ("the engine takes the job", "The control block has copied it from the ring."),
        "done": ("the engine is done", "Memory has answered its last write."),
        "fence": (f"the fence moves to {position}", "It has caught up with the doorbell."),
        "irq": ("the interrupt rises", "The driver wakes."),
    }
    accesses = [
        _access(access) | {"cycle": access.cycle - run.start}
        for access in run.mmio
        if not end <= access.cycle < fenced
    ]
    bursts = [burst for burst in run.bursts if burst.start < end]
    vectors = _vectors(run, commands)
    return {
        "doorbell": moments["doorbell"],
        "firstMultiply": vectors[0]["cycle"],
        "fence": moments["fence"],
        "milestones": [
            {"cycle": moments[key], "name": name, "doc": doc}
            for key, (name, doc) in milestones.items()
        ],
        "accesses": accesses,
        "bursts": [_burst(run, burst) for burst in bursts],
        "vectors": vectors,
        "events": tracks(run, moments, accesses, vectors),
        "sumDelay": sum_delay(run.config),
        "writeDelay": write_delay(run.config),
        "kept": [[stretch.start, stretch.stop] for stretch in run.kept],
        "samples": _samples(run),
    }


def _access(access: Access) -> Data:
    """A read or a write by the driver, with the register's name and its meaning."""
    if register := _REGISTERS.get(access.address):
        name, doc = register.name, _REGISTER_DOCS.get(register.name, register.doc)
    else:
        number, byte = divmod(access.address - MAILBOX["rings"].host, ENTRY_BYTES)
        name, doc = f"ring[{number}].{Entry._fields[byte // 4]}", _ENTRY_DOCS[byte // 4]
    text = format(access.value, "#x" if name.endswith(_HEXADECIMAL) else "d")
    return access._asdict() | {"name": name, "doc": doc, "text": text}


def _burst(run: Run, burst: Burst) -> Data:
    """A burst, with the buffer that it lies in and its bytes there."""
    if not burst.fetch:
        bases = {name: run.job.bindings[slot] for slot, name in MATRICES.items()}
        base, buffer = max((base, name) for name, base in bases.items() if base <= burst.address)
    elif 0 <= burst.address - run.job.address < len(run.job.records):
        base, buffer = run.job.address, "commands"
    else:
        base, buffer = burst.address, "bindings"
    assert burst.finish is not None
    return {
        "write": burst.write,
        "address": burst.address,
        "buffer": buffer,
        "bytes": [burst.address - base, burst.address - base + burst.nbytes],
        "command": None if burst.fetch else burst.place,
        "beats": len(burst.beats),
        "start": burst.start - run.start,
        "data": [burst.beats[0] - run.start, burst.beats[-1] + 1 - run.start],
        "end": burst.finish + 1 - run.start,
    }


def _vectors(run: Run, commands: list[Data]) -> list[Data]:
    """The rows of activations that passed through the array, found by the writes that they caused.

    An entry is `count` rows of `a` from row `i` on, which entered one a cycle from `cycle` on.
    """
    entered = run.writes.cycles - run.start - write_delay(run.config)
    rows = run.writes[WRITTEN_ROW].tolist()
    found: list[Data] = []
    for cycle, row, label in zip(entered.tolist(), rows, _labels(run, commands), strict=False):
        if cycle >= run.window:
            break
        last = found[-1] if found and found[-1]["tile"] == label["tile"] else None
        if last and cycle - last["cycle"] == row - last["row"] == last["count"]:
            last["count"] += 1
        else:
            found.append(label | {"cycle": cycle, "row": row, "count": 1})
    return found


def _labels(run: Run, commands: list[Data]) -> Iterator[Data]:
    """The vectors in the order of a Matmul's loops, which is the order of their writes."""

    def pieces(span: list[int], size: int) -> list[list[int]]:
        return [[at, min(at + size, span[1])] for at in range(span[0], span[1], size)]

    tiles = itertools.count()
    for index, command in enumerate(commands):
        if command["unit"] != "matrix":
            continue
        across, down = pieces(command["j"], run.config.cols), pieces(command["k"], run.config.rows)
        for (j, k), tile in zip(itertools.product(across, down), tiles, strict=False):
            for i in range(*command["i"]):
                yield {"command": index, "tile": tile, "i": i, "j": j, "k": k}


def _samples(run: Run) -> dict[str, str]:
    """Each register as int32 by kept cycle, column and row: deflated, and then in base 64."""
    columns, rows = range(run.config.cols), range(run.config.rows)
    signals = {
        register: [f"{COLUMN}{column}.{register}_{row}" for column in columns for row in rows]
        for register in CELL_REGISTERS
    }
    signals["sum"] = [f"{COLUMN}{column}.sum" for column in columns]
    signals["total"] = [f"{ACCUMULATORS}total_{column}" for column in columns]

    def pack(names: list[str]) -> str:
        values = np.stack([run.datapath.signed(name) for name in names], axis=1).astype("<i4")
        return base64.b64encode(zlib.compress(values.tobytes())).decode()

    return {name: pack(names) for name, names in signals.items()}
