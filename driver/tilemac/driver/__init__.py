"""The user-mode driver: memory, command buffers, rings and fences, over any transport.

Read `context` first, for how work is submitted; then `ring` and `link`, for how it comes back.
"""

from .context import Context
from .driver import Driver
from .heap import Buffer
from .ring import Fence

__all__ = ["Buffer", "Context", "Driver", "Fence"]
