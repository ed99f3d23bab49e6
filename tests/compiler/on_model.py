"""Runs a command buffer on the model's engine, with no driver in between."""

import numpy as np

from tilemac_sim.model.engine import Engine
from tilemac_sim.model.memory import Memory
from tilemac_spec.commands import COMMAND_BYTES
from tilemac_spec.encoding import encode_bindings
from tilemac_spec.memory import PAGE_BYTES, Window


def run(commands, config, buffers):
    """Bind uint8 arrays to the slots, and update them in place.

    Each ends where its window does, so an access past its last byte is a fault.
    """
    memory = Memory(1 << 28)
    memory.write(COMMAND_BYTES, commands)
    last_page = (COMMAND_BYTES + len(commands)) // PAGE_BYTES
    windows, bases = [Window(0, last_page, readable=True, writable=False)], []
    for buffer in buffers:
        first_page = last_page + 2
        last_page = first_page + buffer.nbytes // PAGE_BYTES
        windows.append(Window(first_page, last_page, readable=True, writable=True))
        bases.append((last_page + 1) * PAGE_BYTES - buffer.nbytes)
        memory.write(bases[-1], buffer.tobytes())
    memory.write(0, encode_bindings(bases))
    outcome = Engine(config, memory).run(COMMAND_BYTES, len(commands) // COMMAND_BYTES, 0, windows)
    for base, buffer in zip(bases, buffers, strict=True):
        buffer[:] = np.frombuffer(memory.read(base, buffer.nbytes), np.uint8)
    return outcome
