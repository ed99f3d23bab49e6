"""Checking that every bit of the memory holds both values. The link would take minutes over it.

So the engine writes a pattern everywhere, and then reads it all back into a product, whose few
sums the host compares with its own. The pattern repeats every seven KiB, so no two addresses that
differ in one bit hold the same. The host itself checks the pages that those jobs start from.
"""

from collections.abc import Sequence

import numpy as np

from tilemac_spec.commands import NOBODY, Command, Load, Matmul, Scratchpad, Store, Unit
from tilemac_spec.encoding import encode, encode_bindings
from tilemac_spec.mailbox import Entry

from ....driver import Driver
from ....errors import DeviceFault
from ....transport import Transport
from .lines import data_lines

_LINE_BYTES, _LINES = 1024, 7
#: Each job covers this many loads, which makes whole periods of the pattern.
_LOADS = 4 * _LINES
_POINTS = 8
#: Where the jobs' own data lie, in slot 0. Slot 1 is the part under test.
_BINDINGS, _SEEDS, _BIAS, _SUMS, _WEIGHTS, _COMMANDS, _END = (
    1024 * kib for kib in (1, 2, 3, 4, 6, 10, 16)
)


def check_cells(transport: Transport, column_bits: int) -> None:
    """Raise a DeviceFault that says where a bit is wrong, if one is."""
    rng = np.random.default_rng(0)
    first = rng.integers(0, 256, min(_END, len(transport.memory)), np.uint8)
    for pattern in first, ~first:
        transport.write_memory(0, pattern.data)
        _compare(transport, 0, pattern, column_bits)
    if len(transport.memory) <= _END:
        return

    with Driver(transport) as driver:
        jobs = _Jobs(driver, rng)
        for inverted in False, True:
            pattern = jobs.prepare(inverted)
            starts = range(_END, len(transport.memory), len(pattern))
            parts = {start: pattern[: len(transport.memory) - start] for start in starts}
            for start, part in parts.items():
                jobs.fill(start, len(part))
            for start, part in parts.items():
                if not jobs.holds(start, part):
                    _compare(transport, start, part, column_bits)
                    raise DeviceFault(
                        f"the engine misread some of the {len(part):,} bytes at {start:#x}, though "
                        "the host then read them right. Suspect timing or power: try a lower "
                        "--clock, or another USB socket."
                    )


def _compare(transport: Transport, start: int, expected: np.ndarray, column_bits: int) -> None:
    found = np.empty_like(expected)
    transport.read_memory(start, found.data)
    errors = (found ^ expected).view("<u2")
    if errors.any():
        word = start // 2 + int(np.flatnonzero(errors)[0])
        rest, column = divmod(word, 1 << column_bits)
        lines = ", ".join(data_lines(int(np.bitwise_or.reduce(errors))))
        raise DeviceFault(
            f"{np.count_nonzero(errors):,} of {len(errors):,} words are wrong, in {lines}. The "
            f"first is at {2 * word:#x}: bank {rest % 4}, row {rest // 4}, column {column}."
        )


class _Jobs:
    """A line of the pattern is a row of accumulators, over and over, plus a bias for each word."""

    def __init__(self, driver: Driver, rng: np.random.Generator) -> None:
        self._driver, self._transport = driver, driver.transport
        self._rows, self._cols = driver.config.rows, driver.config.cols
        self._load_bytes = min(1 << 15, 256 << driver.config.activation_kib.bit_length())
        self._seeds = rng.integers(-127, 128, (_LINES, self._rows), np.int8)
        # None is zero, so any wrong byte changes every sum that it is part of.
        self._weights = rng.integers(-128, 128, (self._rows, self._cols), np.int8) | 1
        self._bias = rng.integers(-(2**31), 2**31, _LINE_BYTES // 4, np.int32)
        self._commands = b""

    def prepare(self, inverted: bool) -> np.ndarray:
        """Choose the pattern or its complement. Returns the bytes of it that one job covers."""
        seeds, bias = (-self._seeds, ~self._bias) if inverted else (self._seeds, self._bias)
        for address, values in [(_SEEDS, seeds), (_BIAS, bias), (_WEIGHTS, self._weights)]:
            self._transport.write_memory(address, values.tobytes())
        products = seeds.astype(np.int32) @ self._weights
        lines = products[:, np.arange(len(bias)) % self._cols] + bias
        period = np.frombuffer(lines.astype("<i4").tobytes(), np.uint8)
        return np.resize(period, _LOADS * self._load_bytes)

    def fill(self, start: int, nbytes: int) -> None:
        """Write the pattern."""
        periods, lines_left = divmod(nbytes // _LINE_BYTES, _LINES)
        commands: list[Command] = [
            _load(Scratchpad.PARAMETER, 0, _BIAS, _LINE_BYTES),
            _load(Scratchpad.WEIGHT, 0, _WEIGHTS, self._weights.size),
            _load(Scratchpad.ACTIVATION, 0, _SEEDS, self._seeds.size, signal=Unit.MATRIX),
            self._product(_LINES, self._rows, signal=Unit.STORE),
        ]
        period = _LINES * _LINE_BYTES
        stores = [
            Store(
                slot=1,
                offset=offset,
                accumulator=0,
                add_bias=True,
                columns=_LINE_BYTES // 4,
                rows=rows,
                row_stride=_LINE_BYTES,
                planes=planes,
                plane_stride=period,
            )
            for offset, planes, rows in [(0, periods, _LINES), (periods * period, 1, lines_left)]
            if planes and rows
        ]
        stores[0].wait = Unit.MATRIX
        self._run([*commands, *stores], start)

    def holds(self, start: int, expected: np.ndarray) -> bool:
        """Whether the memory's checksum is that of the bytes `expected`."""
        commands: list[Command] = [_load(Scratchpad.WEIGHT, 0, _WEIGHTS, self._weights.size)]
        totals = np.zeros((_POINTS, self._rows), np.int64)
        for offset in range(0, len(expected), self._load_bytes):
            points = expected[offset:][: self._load_bytes].view(np.int8).reshape(_POINTS, -1)
            load = _load(Scratchpad.ACTIVATION, 1, offset, points.size, signal=Unit.MATRIX)
            product = self._product(_POINTS, points.shape[1], signal=Unit.LOAD)
            if offset:
                load.wait, product.accumulate = Unit.MATRIX, True
            commands += [load, product]
            padded = np.pad(points, [(0, 0), (0, -points.shape[1] % self._rows)])
            totals += padded.reshape(_POINTS, -1, self._rows).sum(axis=1)
        commands[-1].signal = Unit.STORE
        sums = np.zeros((_POINTS, self._cols), "<i4")
        store = Store(wait=Unit.MATRIX, slot=0, offset=_SUMS, accumulator=0, columns=self._cols)
        store.rows, store.row_stride = _POINTS, 4 * self._cols
        self._run([*commands, store], start)
        self._transport.read_memory(_SUMS, sums.view(np.uint8).reshape(-1).data)
        return np.array_equal(sums, (totals @ self._weights).astype(np.int32))

    def _product(self, points: int, depth: int, *, signal: Unit) -> Matmul:
        """Every step of it has the same weights."""
        return Matmul(
            wait=Unit.LOAD,
            signal=signal,
            activation=0,
            weight=0,
            accumulator=0,
            weight_row_stride=self._cols,
            points=points,
            activation_point_stride=depth,
            depth=depth,
        )

    def _run(self, commands: Sequence[Command], start: int) -> None:
        """The driver's allocator is left out, since it would keep some of the memory for itself."""
        encoded = encode(commands)
        if encoded != self._commands:
            self._transport.write_memory(_COMMANDS, encoded)
            self._commands = encoded
        self._transport.write_memory(_BINDINGS, encode_bindings([0, start]))
        self._driver.context.request(Entry(len(commands), _COMMANDS, _BINDINGS)).wait()


def _load(target: Scratchpad, slot: int, offset: int, length: int, signal: Unit = NOBODY) -> Load:
    return Load(target=target, local=0, slot=slot, offset=offset, length=length, signal=signal)
