"""Two ways to a simulated board's Ethernet: a socket on loopback, and one on simulated time."""

import contextlib
import heapq
import itertools
import random
import threading
from collections import Counter
from pathlib import Path

from tests.transport.serial.lines import built
from tilemac.driver import Driver
from tilemac.runtime.device import Device
from tilemac.transport.link.line import TICK_SECONDS
from tilemac.transport.link.transport import LinkTransport
from tilemac.transport.udp.session import Session
from tilemac_hw.boards.board import find_board
from tilemac_sim.board.loopback import Loopback
from tilemac_sim.board.network import Network
from tilemac_sim.board.simulation import Simulation

TINY_BOARD = str(Path(__file__).with_name("tiny_board.py"))
_SLICE_SECONDS = 5e-6


def network_of(board):
    return Network(Simulation(built(board, ethernet=True)), find_board(board).clock_mhz)


@contextlib.contextmanager
def served(board=TINY_BOARD):
    """The URI of a virtual board that a thread of this process serves."""
    network, stop = network_of(board), threading.Event()
    with Loopback() as loopback:
        thread = threading.Thread(target=loopback.serve, args=(network, stop), daemon=True)
        thread.start()
        try:
            yield f"udp:{loopback.port}"
        finally:
            stop.set()
            thread.join(60)


def intact(payload):
    """What a network makes of a packet: copies of it, each with its extra delay."""
    return [(0, payload)]


def lost(payload):
    return []


class Weather:
    """Drops, repeats, delays and damages packets, each at a quarter of `rate`."""

    def __init__(self, rate, seed):
        self.rate, self.events, self._random = rate, Counter(), random.Random(seed)

    def __call__(self, payload):
        rng = self._random
        if rng.random() >= self.rate:
            return intact(payload)
        late, damaged = rng.choice([30e-6, 300e-6, 3e-3, 0.08]), bytearray(payload)
        damaged[rng.randrange(rng.choice([13, len(payload)]))] ^= 1 << rng.randrange(8)
        outcomes = {
            "dropped": [],
            "repeated": [(0, payload), (late, payload)],
            "delayed": [(late, payload)],
            "damaged": [(0, rng.choice([bytes(damaged), payload[: rng.randrange(len(payload))]]))],
        }
        self.events[event := rng.choice(list(outcomes))] += 1
        return outcomes[event]


class SimulatedNetwork:
    """A board and its hosts' sockets. Time passes only in a `receive`, so every run is the same.

    `latency` is the seconds that a packet takes each way, besides its time on the board's wire.
    `outward` and `inward` are like `intact`.
    """

    def __init__(self, board=TINY_BOARD, *, latency=50e-6):
        self.wire = network_of(board)
        self.outward = self.inward = intact
        self.seconds = 0.0
        self._latency, self._ports, self._order = latency, itertools.count(5000), itertools.count()
        #: Packets on their way, soonest first: to the board under None, and to each host's port.
        self._flying = {None: []}

    def socket(self):
        port = next(self._ports)
        self._flying[port] = []
        return SimulatedSocket(self, port)

    def transport(self):
        return LinkTransport(Session(self.socket(), "udp:simulated"), "udp:simulated")

    def device(self):
        driver = Driver(self.transport())
        return Device(driver, driver.context)

    def launch(self, copies, port, to):
        for delay, payload in copies:
            arrival = self.seconds + self._latency + delay
            heapq.heappush(self._flying[to], (arrival, next(self._order), payload, port))

    def receive(self, port):
        start, outward, inward = self.seconds, self._flying[None], self._flying[port]
        end = start + TICK_SECONDS
        while self.seconds < end:
            if inward and inward[0][0] <= self.seconds:
                return heapq.heappop(inward)[2], self.seconds - start
            while outward and outward[0][0] <= self.seconds:
                self.wire.send(*heapq.heappop(outward)[2:])
            if self.wire.asleep:
                self.seconds = min([end, *(queue[0][0] for queue in (outward, inward) if queue)])
                continue
            self.seconds += _SLICE_SECONDS
            for payload, to in self.wire.run(_SLICE_SECONDS):
                self.launch(self.inward(payload), to, to)
        return b"", self.seconds - start


class SimulatedSocket:
    def __init__(self, network, port):
        self._network, self.port = network, port

    def send(self, payload):
        self._network.launch(self._network.outward(payload), self.port, None)

    def receive(self):
        return self._network.receive(self.port)

    def close(self):
        pass
