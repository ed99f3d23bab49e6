"""One round of fuzzing: a seed's command buffers, and the model's verdict on how a device ran them.

A round starts by giving memory and the on-chip arenas known contents, so it replays alone.
"""

import collections
import random

import numpy as np

from tests.fuzz.damage import damaged
from tests.fuzz.floats import with_floats
from tests.fuzz.generator import BUFFER_BYTES, Generator
from tests.fuzz.vectors import with_corners
from tilemac_sim.model.engine import Engine
from tilemac_sim.model.memory import Memory
from tilemac_spec.commands import COMMAND_BYTES, SLOTS
from tilemac_spec.encoding import IllegalCommand, decode, encode
from tilemac_spec.memory import PAGE_BYTES, Window

#: Commands and bindings are read-only. Then come pages in no window, and then the buffers, whose
#: window runs a page past the end of the memory. So a stray access can meet each kind of fault.
COMMAND_AREA = range(0, 4 * PAGE_BYTES)
BUFFER_AREA = range(6 * PAGE_BYTES, 11 * PAGE_BYTES)
MEMORY_BYTES = BUFFER_AREA.stop
WINDOWS = [Window(0, 3, readable=True, writable=False), Window(6, 11, readable=True, writable=True)]


class Disagreement(AssertionError):
    """The device did something that the model does not allow."""


def _close_floats(rng):
    """A table that makes bytes into bfloat16 of like sizes, whose sums round and cancel."""
    middle, spread = rng.choice((0x20, 0x3F, 0x3F, 0x5E)), rng.choice((1, 2, 6))
    return bytes(byte & 0x80 | middle + rng.randint(-spread, spread) for byte in range(256))


class Round:
    """Run each of `buffers()` on a device with `bases` bound, and give the result to `judge`."""

    def __init__(self, seed, config):
        self.seed, self._rng = seed, random.Random(seed)
        highest = BUFFER_AREA.stop - BUFFER_BYTES
        places = [BUFFER_AREA.start, highest, self._rng.randint(BUFFER_AREA.start, highest)]
        self.bases = self._rng.choices(places, k=SLOTS)
        #: What memory must hold at the start, from the end of COMMAND_AREA on.
        self.contents = self._rng.randbytes(MEMORY_BYTES - COMMAND_AREA.stop)
        self.contents = with_corners(self._rng, self.contents)
        if config.bf16 and seed % 4:
            self.contents = self.contents.translate(_close_floats(self._rng))
        if config.float_lanes:
            self.contents = with_floats(self._rng, self.contents)
        #: How the random buffers ended: by the name of the fault, or "race" or "exact".
        self.endings = collections.Counter()
        self._generator = Generator(self._rng, config, self.bases, vector=True)
        self._model = Engine(config, Memory(MEMORY_BYTES))
        self._model.memory.write(COMMAND_AREA.stop, self.contents)
        self._records, self._ending = b"", None

    def buffers(self, count):
        """`count` random command buffers, and the setups that they need."""
        rng, generator = self._rng, self._generator
        setup = encode(generator.setup())
        for _ in range(count):
            # A fault or a race leaves the on-chip memories in no one state.
            if self._ending != "exact":
                self._records = setup
                yield setup
            length = rng.randint(20, 60) if rng.random() < 0.03 else rng.randint(1, 9)
            commands = generator.commands(length)
            if rng.random() < 0.4:
                commands += generator.reveal()
            commands = generator.with_tokens(commands)
            spoil = rng.random() < 0.5
            self._records = damaged(generator, commands) if spoil else encode(commands)
            yield self._records
            self.endings[self._ending] += 1

    def judge(self, *, command_area, commands, bindings, fault, memory, counters):
        """Compare the run of the latest buffer with the model's.

        `command_area` is what the host left there, with the job at `commands` and `bindings`.
        `memory` is all of memory afterwards, and `counters` what the run added to each counter.
        """
        model = self._model.memory
        model.write(0, command_area)
        outcome = self._model.run(commands, len(self._records) // COMMAND_BYTES, bindings, WINDOWS)
        if fault not in (outcome.faults or [None]):
            self.fail(f"the device reported {fault}, and the model allows {outcome.faults}")

        exact = not fault and not outcome.races
        found = np.frombuffer(memory, np.uint8)
        certain = MEMORY_BYTES if exact else BUFFER_AREA.start
        if len(wrong := np.flatnonzero(found[:certain] != model.array[:certain])):
            at = wrong[0]
            self.fail(
                f"{len(wrong)} bytes differ; at {at:#x} the device has {found[at]:#04x} "
                f"and the model {model.array[at]:#04x}"
            )
        if not fault and not outcome.counters.items() <= counters.items():
            self.fail(f"the device counted {counters}, and the model {outcome.counters}")
        model.array[:] = found
        self._ending = fault.cause.name if fault else "exact" if exact else "race"

    def fail(self, problem):
        """Raise a Disagreement that lists the latest buffer."""
        lines = [f"round {self.seed}: {problem}", f"bases: {' '.join(map(hex, self.bases))}"]
        for index in range(len(self._records) // COMMAND_BYTES):
            try:
                text = decode(self._records[index * COMMAND_BYTES :][:COMMAND_BYTES])
            except IllegalCommand as error:
                text = error
            lines.append(f"{index:3} {text}")
        raise Disagreement("\n".join(lines))
