"""Copying to and from memory that is mapped uncached.

On Arm an unaligned access to such memory is a bus error, and memcpy makes them freely unless both
ends and the length are aligned. So whole blocks go through an aligned buffer, and odd bytes singly.
"""

import mmap

_BLOCK_BYTES = 64
_STAGING_BYTES = 1 << 18


class UncachedMemory:
    """A mapping of whole pages. Offsets count from its start."""

    def __init__(self, mapped: mmap.mmap) -> None:
        self._mapped = mapped
        self._staging = memoryview(mmap.mmap(-1, _STAGING_BYTES))

    def read(self, offset: int, into: memoryview) -> None:
        """Fill `into`."""
        stop = offset + len(into)
        with memoryview(self._mapped) as device:
            for start in range(offset - offset % _BLOCK_BYTES, stop, _STAGING_BYTES):
                size = min(_STAGING_BYTES, stop + -stop % _BLOCK_BYTES - start)
                self._staging[:size] = device[start : start + size]
                first, last = max(start, offset), min(start + size, stop)
                into[first - offset : last - offset] = self._staging[first - start : last - start]

    def write(self, offset: int, data: memoryview) -> None:
        """Copy `data`. It has landed when this returns."""
        if not data:
            return
        stop = offset + len(data)
        first = min(offset + -offset % _BLOCK_BYTES, stop)
        last = max(stop - stop % _BLOCK_BYTES, first)
        with memoryview(self._mapped) as device:
            for start in range(first, last, _STAGING_BYTES):
                size = min(_STAGING_BYTES, last - start)
                self._staging[:size] = data[start - offset :][:size]
                device[start : start + size] = self._staging[:size]
            for at in [*range(offset, first), *range(last, stop)]:
                device[at] = data[at - offset]
            # A doorbell takes another path and could overtake these writes. A read cannot.
            _ = device[stop - 1]
