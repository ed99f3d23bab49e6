"""Taps on a probing simulator's signals, and the samples that they take."""

import ctypes
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_CYCLE_BYTES = 8
_STOP = ctypes.CFUNCTYPE(None)

#: What one recording may take of the host's memory, unless it asks for more.
MOST_BYTES = 1 << 26


class Member(NamedTuple):
    """Where a signal lies in the model. A memory has `depth` words, `stride` bytes apart."""

    offset: int
    bits: int
    depth: int
    stride: int

    @property
    def nbytes(self) -> int:
        """The bytes that hold one value."""
        return -(-self.bits // 8)


class Tap(ctypes.Structure):
    """`struct Tap` of harness/tap.h."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("signals", "conditions")),
        *((name, ctypes.c_uint64) for name in ("signal_count", "condition_count")),
        *((name, ctypes.c_uint64) for name in ("first_cycle", "end_cycle", "only_changes")),
        ("stop", _STOP),
        ("rows", ctypes.c_void_p),
        *((name, ctypes.c_uint64) for name in ("row_bytes", "count", "capacity", "limit")),
        ("full_at", ctypes.c_uint64),
        ("next", ctypes.c_void_p),
    )

    def __init__(
        self,
        members: Mapping[str, Member],
        conditions: Mapping[Member, int],
        cycles: range,
        *,
        changes: bool = False,
        most_bytes: int = 0,
        stop: Callable[[], None] | None = None,
    ) -> None:
        self._members = dict(members)
        # Held here, since the simulator reads them for as long as the tap is in it.
        self._signals = _places([(member, 0) for member in members.values()])
        self._conditions = _places(list(conditions.items()))
        row_bytes = _CYCLE_BYTES + sum(member.nbytes for member in members.values())
        super().__init__(
            signals=self._signals.ctypes.data,
            conditions=self._conditions.ctypes.data,
            signal_count=len(members),
            condition_count=len(conditions),
            first_cycle=cycles.start,
            end_cycle=cycles.stop,
            only_changes=changes,
            stop=_STOP(stop) if stop else _STOP(),
            row_bytes=row_bytes,
            limit=most_bytes // row_bytes,
        )

    def samples(self) -> "Samples":
        """A copy of the rows so far."""
        rows = np.empty((self.count, self.row_bytes), np.uint8)
        if self.count:
            if not self.rows:
                raise ValueError("the recording went with its device; read it before closing that")
            ctypes.memmove(rows.ctypes.data, self.rows, rows.size)
        columns, at = {}, _CYCLE_BYTES
        for name, member in self._members.items():
            columns[name] = rows[:, at : at + member.nbytes]
            at += member.nbytes
        bits = {name: member.bits for name, member in self._members.items()}
        return Samples(_numbers(rows[:, :_CYCLE_BYTES]), columns, bits, self.full_at or None)


@dataclass(frozen=True)
class Samples:
    """Some signals' values, a row for each of `cycles`, as a flip-flop would sample them."""

    cycles: np.ndarray
    #: Each signal as rows of little-endian bytes.
    raw: Mapping[str, np.ndarray]
    bits: Mapping[str, int]
    #: The cycle from which rows are missing for want of room, if any are.
    full_at: int | None

    def __len__(self) -> int:
        return len(self.cycles)

    def __getitem__(self, name: str) -> np.ndarray:
        """A signal's unsigned values: int64, or Python's integers for one of 64 bits or more."""
        if self.bits[name] < 64:
            return _numbers(self.raw[name])
        return np.array([int.from_bytes(row.tobytes(), "little") for row in self.raw[name]], object)

    def signed(self, name: str) -> np.ndarray:
        """A signal's values as two's complement."""
        sign = 1 << self.bits[name] - 1
        return (self[name] ^ sign) - sign

    def rows(self) -> list[tuple[int, ...]]:
        """Each row as its cycle and then its signals, in the order that they were asked for."""
        columns = [self.cycles, *(self[name] for name in self.raw)]
        return list(zip(*(column.tolist() for column in columns), strict=True))


def _places(members: list[tuple[Member, int]]) -> np.ndarray:
    return np.array([(m.offset, m.nbytes, wanted) for m, wanted in members], np.uint64)


def _numbers(rows: np.ndarray) -> np.ndarray:
    padded = np.zeros((len(rows), 8), np.uint8)
    padded[:, : rows.shape[1]] = rows
    return padded.view("<i8")[:, 0]
