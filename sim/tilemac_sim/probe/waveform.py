"""A probing simulator that writes a waveform of its signals, for a range of cycles."""

import io
from pathlib import Path

import numpy as np
from vcd import VCDWriter

from ..rtl.compiler import HALF_PERIOD_NS
from ..rtl.options import Options
from .transport import ProbeTransport

_TOP = "tilemac"
_PERIOD_NS = 2 * HALF_PERIOD_NS


class WaveformTransport(ProbeTransport):
    """Cycle n starts at 10 n ns. The file is brought up to date as each call returns."""

    def __init__(self, library: Path, uri: str, options: Options, path: str, cycles: range) -> None:
        super().__init__(library, uri, options)
        self._path, self._text = Path(path), io.StringIO()
        self._tap = self.record(["*"], cycles=cycles, most_bytes=1 << 62)
        first = cycles.start * _PERIOD_NS
        self._writer = VCDWriter(self._text, timescale="1 ns", date="", init_timestamp=first)
        self._clock = self._writer.register_var(_TOP, "clk", "wire", 1)
        self._variables = []
        empty = self._tap.samples()
        for name, bits in empty.bits.items():
            *scopes, leaf = name.split(".")
            self._variables.append(self._writer.register_var((_TOP, *scopes), leaf, "wire", bits))
        #: Where each signal's bytes start in a row, and where the last one's end.
        self._edges = np.cumsum([0, *(column.shape[1] for column in empty.raw.values())]).tolist()
        self._last: np.ndarray | None = None
        self._writer.flush()
        self._save("w")

    def _check(self, status: int) -> None:
        if self._tap.count:
            self._write_rows()
            self._save("a")
        super()._check(status)

    def _write_rows(self) -> None:
        samples, edges = self._tap.samples(), self._edges
        self._tap.count = 0
        rows = np.concatenate(list(samples.raw.values()), axis=1)
        for cycle, row in zip(samples.cycles.tolist(), rows, strict=True):
            changed = row != (~row if self._last is None else self._last)
            self._last, data, time = row, row.tobytes(), cycle * _PERIOD_NS
            self._writer.change(self._clock, time, 1)
            for index in np.flatnonzero(np.logical_or.reduceat(changed, edges[:-1])).tolist():
                value = int.from_bytes(data[edges[index] : edges[index + 1]], "little")
                self._writer.change(self._variables[index], time, value)
            self._writer.change(self._clock, time + HALF_PERIOD_NS, 0)

    def _save(self, mode: str) -> None:
        text = self._text.getvalue()
        self._text.seek(0)
        self._text.truncate()
        with self._path.open(mode, encoding="ascii") as file:
            file.write(text)
