"""From a schedule to Amaranth.

Every time is known, so control is a pulse that travels with each iteration, and there is no
handshake inside. When a port makes the component wait, one enable stops all of it.
"""

from .component import Component

__all__ = ["Component"]
