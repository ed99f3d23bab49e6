"""The transport to a probing simulator: a `sim` that can also be watched and stopped."""

import ctypes
import difflib
import itertools
from collections.abc import Callable, Iterable, Mapping
from ctypes import c_char_p, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from tilemac.transport.tracing import Tracer
from tilemac_spec.commands import Scratchpad

from ..rtl.library import load
from ..rtl.options import Options
from ..rtl.transport import RtlTransport
from .build import matches
from .taps import MOST_BYTES, Member, Tap
from .tracks import Tracks

ALL_CYCLES = range(1 << 62)


class _Member(ctypes.Structure):
    _fields_ = (("name", c_char_p), *((name, c_uint64) for name in Member._fields))


_FUNCTIONS = {
    "probe_members": (ctypes.POINTER(_Member), []),
    "probe_attach": (c_void_p, [c_void_p]),
    "probe_add": (None, [c_void_p, c_void_p]),
    "probe_remove": (None, [c_void_p, c_void_p]),
}


class ProbeTransport(RtlTransport):
    """A signal's name is its path in the design, such as `engine.units.matrix.busy`.

    A cycle's number is what `now` gives during it. Watching takes no cycle and changes none.
    """

    def __init__(self, library: Path, uri: str, options: Options) -> None:
        super().__init__(library, uri, options)
        self._probe = load(library, _FUNCTIONS)
        self._model: int = self._probe.probe_attach(self._system)
        table = itertools.takewhile(lambda row: row.name, self._probe.probe_members())
        members = {r.name.decode(): Member(r.offset, r.bits, r.depth, r.stride) for r in table}
        self._signals = {name: member for name, member in members.items() if not member.depth}
        self._memories = {name: member for name, member in members.items() if member.depth}
        self._taps: dict[int, Tap] = {}
        self._removed: list[Tap] = []
        self._raised: BaseException | None = None
        self._stopped = False

    def trace(self) -> Tracer:
        return Tracks(self)

    def keeps(self, name: str) -> bool:
        """Whether there is a signal of just this name."""
        return name in self._signals

    def names(self, pattern: str = "*") -> list[str]:
        """The signals that fit a pattern with `*` and `?`. To find none is a ValueError."""
        if pattern in self._signals:
            return [pattern]
        if found := sorted(name for name in self._signals if matches(name, pattern)):
            return found
        near = difflib.get_close_matches(pattern, self._signals, n=1)
        raise ValueError(
            f"{self.uri} keeps no signal named {pattern!r}"
            + (f"; the nearest is {near[0]}" if near else "")
        )

    def record(
        self,
        signals: Iterable[str],
        *,
        when: Mapping[str, int] | None = None,
        cycles: range = ALL_CYCLES,
        changes: bool = False,
        most_bytes: int = MOST_BYTES,
    ) -> Tap:
        """From now on, keep these signals in each of `cycles` in which those of `when` hold.

        With `changes`, a row is kept only if it differs from the last. Call `samples` to read them.
        """
        members = {name: self._signals[name] for wanted in signals for name in self.names(wanted)}
        conditions = self._conditions(when)
        return self._add(Tap(members, conditions, cycles, changes=changes, most_bytes=most_bytes))

    def stop(
        self,
        action: Callable[[], None],
        *,
        when: Mapping[str, int] | None = None,
        cycles: range = ALL_CYCLES,
    ) -> Tap:
        """Call `action` in the midst of each of `cycles` in which the signals of `when` hold.

        Time stands still meanwhile. It may look at anything and change the taps, but must leave
        registers alone. What it raises comes out of the driver's call, a moment later.
        """

        def guarded() -> None:
            self._stopped = True
            try:
                if self._raised is None:
                    action()
            except BaseException as error:
                self._raised = error
            self._stopped = False

        return self._add(Tap({}, self._conditions(when), cycles, stop=guarded))

    def remove(self, tap: Tap) -> None:
        """End a recording or a stop, and free its rows."""
        if self._taps.pop(id(tap), None) is not None and self._free.alive:
            self._probe.probe_remove(self._system, ctypes.byref(tap))
            # A stop may be removing itself, so it has to last until the simulator returns.
            self._removed.append(tap)

    def peek(self, name: str) -> int:
        """A signal's unsigned value in this cycle. It is for use during a stop."""
        member = self._signals[self.names(name)[0]]
        return int.from_bytes(ctypes.string_at(self._address(member), member.nbytes), "little")

    def ram(self, name: str) -> np.ndarray:
        """A copy of one of the design's memories, with a row of bytes for each word."""
        if name not in self._memories:
            raise ValueError(f"the gateware has no memory named {name!r}")
        member = self._memories[name]
        words = c_void_p.from_address(self._address(member)).value or 0
        contents = np.frombuffer(ctypes.string_at(words, member.depth * member.stride), np.uint8)
        return contents.reshape(member.depth, -1)[:, : member.nbytes]

    def scratchpad(self, which: Scratchpad) -> np.ndarray:
        """A copy of a scratchpad's bytes, as int8."""
        return self._interleave(f"engine.units.{which.name.lower()}s.lane_").ravel().view(np.int8)

    def accumulators(self) -> np.ndarray:
        """A copy of the accumulators, as rows of int32."""
        rows = self._interleave("engine.units.accumulators.bank_")
        return rows.reshape(-1, rows.shape[-1]).view("<i4")

    def _interleave(self, prefix: str) -> np.ndarray:
        count = max(1, sum(name.startswith(prefix) for name in self._memories))
        return np.stack([self.ram(f"{prefix}{number}") for number in range(count)], axis=1)

    def _address(self, member: Member) -> int:
        _ = self._system  # It raises once the model is gone.
        return self._model + member.offset

    def _conditions(self, when: Mapping[str, int] | None) -> dict[Member, int]:
        conditions = {}
        for pattern, value in (when or {}).items():
            for name in self.names(pattern):
                member = self._signals[name]
                if member.bits > 64:
                    raise ValueError(f"{name} has {member.bits} bits; a condition can take 64")
                if not -(1 << member.bits - 1) <= value < 1 << member.bits:
                    raise ValueError(f"{name} has {member.bits} bits, so it is never {value}")
                conditions[member] = value % (1 << member.bits)
        return conditions

    def _add(self, tap: Tap) -> Tap:
        self._probe.probe_add(self._system, ctypes.byref(tap))
        self._taps[id(tap)] = tap
        return tap

    def _check(self, status: int) -> None:
        if not self._stopped:
            self._removed.clear()
            error, self._raised = self._raised, None
            if error is not None:
                raise error
        super()._check(status)
