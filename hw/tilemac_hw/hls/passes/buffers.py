"""Removes the loops that only move an array, where the function's own loops go through it in order.

An argument that is read once, in order, is read straight from its port. A result that is written
so goes straight to its port. An array that is written whole before it is read is not cleared.
"""

from collections.abc import Iterator

from ..ir import arithmetic
from ..ir.builder import Builder
from ..ir.graph import Kind, Memory, Op, Port, Program, Region, Transfer
from ..ir.linear import linear

#: An iteration that takes more beats than this is better served by a RAM.
_MOST_BEATS = 256


def remove_buffers(program: Program) -> None:
    b = Builder(program.body)
    # Clears are made before sends, and a send that goes may leave a receive with nothing to feed.
    for transfer in sorted(program.transfers, key=lambda t: t.port in program.inputs):
        home = transfer.loop.region
        if transfer.loop not in home.effects:
            continue
        accesses = list(accesses_of(home, set(transfer.banks), transfer.loop))
        if transfer.port is None:
            removable = _overwritten(transfer, accesses)
        elif transfer.port in program.inputs:
            removable = _read_from_port(b, transfer.port, transfer.banks, accesses)
        else:
            removable = _write_to_port(b, transfer.port, transfer.banks, accesses)
        if removable:
            home.effects.remove(transfer.loop)


def accesses_of(region: Region, banks: set[Memory], but: Op | None = None) -> Iterator[Op]:
    """The loads and stores of those banks, in program order."""
    for op in region.effects:
        if op.kind is Kind.LOOP and op is not but:
            yield from accesses_of(op.detail, banks)
        elif op.detail in banks:
            yield op


def loops_around(region: Region, home: Region) -> Iterator[Region]:
    """The loops from `region` outwards, up to `home`."""
    while region is not home and region.parent:
        yield region
        region = region.parent


def _beats(accesses: list[Op], home: Region) -> int | None:
    """How many words each iteration moves on by, if the accesses go through their banks in order.

    Each address is then that many times the iteration's number, plus a smaller constant.
    """
    if len({op.region for op in accesses}) != 1:
        return None
    strides, iterations = {}, 1
    for loop in loops_around(accesses[0].region, home):
        strides[loop], iterations = iterations, iterations * loop.trips
    beats, rest = divmod(accesses[0].detail.depth, iterations)
    if rest or beats > _MOST_BEATS:
        return None
    wanted = {(Kind.COUNTER, loop): beats * stride for loop, stride in strides.items()}
    for op in accesses:
        form = linear(op.args[0])
        found = {(term.kind, term.region): factor for term, factor in form.terms.items()}
        if found != wanted or not 0 <= form.constant < beats:
            return None
    return int(beats)


def _whole_sweep(stores: list[Op], banks: list[Memory], home: Region) -> list[list[Op]] | None:
    """The values of each beat of an iteration, if the stores write every word once, in order."""
    if not all(op.kind is Kind.STORE and op.args[2].equals(1) for op in stores):
        return None
    beats = _beats(stores, home)
    values = {(linear(op.args[0]).constant, op.detail): op.args[1] for op in stores}
    if beats is None or not len(stores) == len(values) == beats * len(banks):
        return None
    return [[values[beat, bank] for bank in banks] for beat in range(beats)]


def _overwritten(clear: Transfer, accesses: list[Op]) -> bool:
    if not accesses:
        return False
    home, first = clear.loop.region, accesses[0].region
    if first is home:
        early = accesses[: len(clear.banks) * clear.banks[0].depth]
    else:
        *_, outermost = loops_around(first, home)
        early = list(accesses_of(outermost, set(clear.banks)))
    return _whole_sweep(early, clear.banks, home) is not None


def _read_from_port(b: Builder, port: Port, banks: list[Memory], loads: list[Op]) -> bool:
    beats = _beats(loads, b.body)
    if beats is None or any(op.kind is Kind.STORE for op in loads):
        return False
    region, gone = loads[0].region, set(loads)
    rest, region.effects = [op for op in region.effects if op not in gone], []
    b.at(loads[0].place)
    reads = [b.effect(Kind.READ, [], (0, (1 << port.bits) - 1), region, port) for _ in range(beats)]
    region.effects += rest
    lanes = [dict(zip(banks, arithmetic.lanes(b, read, port), strict=True)) for read in reads]
    for op in loads:
        op.become(lanes[linear(op.args[0]).constant][op.detail])
    return True


def _write_to_port(b: Builder, port: Port, banks: list[Memory], stores: list[Op]) -> bool:
    beats = _whole_sweep(stores, banks, b.body)
    if beats is None:
        return False
    region, gone = stores[0].region, set(stores)
    region.effects = [op for op in region.effects if op not in gone]
    for lanes in beats:
        beat = b.at(stores[-1].place).pack(lanes, port.element.bits)
        b.effect(Kind.WRITE, [beat], (0, 0), region, port)
    return True
