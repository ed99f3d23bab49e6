"""Two ways to a simulated board: a pseudo-terminal, and a line that runs on simulated time."""

import contextlib
import functools
import random
import threading
from collections import deque
from pathlib import Path

from tilemac.driver import Driver
from tilemac.runtime.device import Device
from tilemac.transport.link.line import TICK_SECONDS
from tilemac.transport.link.transport import LinkTransport
from tilemac.transport.serial.line import SerialLine
from tilemac_sim.board.simulation import FAST_DIVISOR, Simulation, library
from tilemac_sim.board.terminal import Terminal
from tilemac_spec.link import BITS_PER_BYTE, DEFAULT_BAUD

TINY_BOARD = str(Path(__file__).with_name("tiny_board.py"))
SDRAM_BOARD = str(Path(__file__).with_name("sdram_board.py"))
_SLICE = 8

built = functools.cache(library)


@contextlib.contextmanager
def served(board=TINY_BOARD, wiring=None):
    """The URI of a virtual board that a thread of this process serves."""
    simulation, stop = Simulation(built(board), wiring=wiring), threading.Event()
    with Terminal() as terminal:
        thread = threading.Thread(target=terminal.serve, args=(simulation, stop), daemon=True)
        thread.start()
        try:
            yield f"serial:{terminal.port}"
        finally:
            stop.set()
            thread.join(60)


class Noise:
    """Drops, flips and inserts bytes, each at a third of `rate`."""

    def __init__(self, rate, seed):
        self.rate, self.events, self._random = rate, 0, random.Random(seed)

    def __call__(self, data):
        damaged, rng = bytearray(), self._random
        for byte in data:
            if rng.random() >= self.rate:
                damaged.append(byte)
                continue
            self.events += 1
            inserted = rng.choice([0, rng.randrange(256)])
            damaged += bytes(rng.choice([[], [byte ^ 1 << rng.randrange(8)], [inserted, byte]]))
        return bytes(damaged)


class SimulatedLine(SerialLine):
    """Stands where pyserial would. Time passes only in `receive`, so every run is the same.

    `latency` is the seconds for which an adapter holds the board's bytes back. The host's bits are
    `error` longer than the board's. `outward` and `inward` may change what passes.
    """

    baud = DEFAULT_BAUD

    def __init__(
        self, board=TINY_BOARD, *, divisor=FAST_DIVISOR, error=0.0, latency=0.0, simulation=None
    ):
        self.board = simulation or Simulation(built(board, divisor=divisor), divisor * (1 + error))
        self.outward = self.inward = bytes
        self.seconds = 0.0
        self._latency = latency
        self._waiting, self._held = bytearray(), deque()

    def send(self, data):
        self._waiting += self.outward(data)

    def receive(self):
        start = self.seconds
        while self.seconds < start + TICK_SECONDS:
            if self._held and self._held[0][0] <= self.seconds:
                return self.inward(self._held.popleft()[1]), self.seconds - start
            self.seconds += _SLICE * BITS_PER_BYTE / self.baud
            if self._waiting or not self.board.asleep:
                if data := self.board.run(_SLICE, bytes(self._waiting[:_SLICE])):
                    self._held.append((self.seconds + self._latency, data))
                del self._waiting[:_SLICE]
        return b"", self.seconds - start

    def close(self):
        pass

    def transport(self):
        return LinkTransport(self, "serial:simulated")

    def device(self):
        driver = Driver(self.transport())
        return Device(driver, driver.context)
