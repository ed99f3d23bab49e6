"""The user-mode driver: memory, command buffers, rings and fences, over any transport.

Read `context` first, for how work is submitted; then `ring` and `link`, for how it comes back.
"""

from .buffer import Buffer
from .context import CommandBuffer, Context
from .driver import Driver
from .ring import Fence

__all__ = ["Buffer", "CommandBuffer", "Context", "Driver", "Fence"]
