"""The checks that a transport makes before an access, since hardware may not."""

from tilemac_spec.registers import HOST_ADDRESS_BITS


def check_registers(address: int, count: int) -> None:
    """Raise unless `count` words from `address` lie in the register port."""
    if address % 4 or not 0 <= address <= (1 << HOST_ADDRESS_BITS) - 4 * count:
        raise ValueError(f"there are no {count} registers from address {address:#x}")


def memory_bytes(
    memory: range, address: int, data: bytes | memoryview, *, writable: bool = False
) -> memoryview:
    """`data` as a flat view of bytes, if as many from `address` lie in `memory`."""
    view = memoryview(data)
    if writable and view.readonly:
        raise TypeError("cannot read device memory into a read-only buffer")
    if not memory.start <= address <= memory.stop - view.nbytes:
        raise ValueError(
            f"{view.nbytes} bytes at {address:#x} lie outside the device's memory "
            f"of {len(memory)} bytes"
        )
    return view.cast("B") if view.nbytes else memoryview(bytearray())
