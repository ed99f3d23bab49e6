"""The model's device memory."""

import mmap

import numpy as np

from tilemac_spec.memory import ADDRESS_BITS, PAGE_BYTES


class Memory:
    """Bytes at bus addresses 0 to `size`. They start as zeros, and take room only once written."""

    def __init__(self, size: int) -> None:
        if not 0 < size <= 1 << ADDRESS_BITS or size % PAGE_BYTES:
            raise ValueError(
                f"memory must be whole pages of {PAGE_BYTES} bytes, up to 4 GiB, not {size} bytes"
            )
        self.size = size
        # The operating system backs an anonymous mapping page by page, as it is touched.
        self.array = np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)

    def read(self, address: int, length: int) -> bytes:
        """A copy of `length` bytes."""
        return self._span(address, length).tobytes()

    def read_into(self, address: int, into: memoryview) -> None:
        """Fill `into`, a contiguous view, with no copy in between."""
        target = np.frombuffer(into, np.uint8)
        target[:] = self._span(address, target.size)

    def write(self, address: int, data: bytes | memoryview) -> None:
        """Copy contiguous bytes in."""
        source = np.frombuffer(data, np.uint8)
        self._span(address, source.size)[:] = source

    def _span(self, address: int, length: int) -> np.ndarray:
        if not 0 <= address <= address + length <= self.size:
            raise ValueError(
                f"{length} bytes at {address:#x} do not lie in a memory of {self.size:#x} bytes"
            )
        return self.array[address : address + length]
