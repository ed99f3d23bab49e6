"""The test of a freshly loaded board's Ethernet."""

import contextlib
import random
import time
from ipaddress import IPv4Address

from ...errors import DeviceFault, DeviceNotFound
from ...transport import Transport, connect

#: Negotiation takes a few seconds, and a switch may listen for half a minute before it forwards.
LINK_SECONDS = 40.0
_TEST_BYTES = 8192


def ethernet_uri(address: IPv4Address) -> str:
    """The device at this address."""
    return f"udp:{address}"


def ethernet_test(uri: str) -> str:
    """Wait for the link to come up, then send packets of full size each way."""
    with contextlib.closing(_await_board(uri)) as transport:
        sent, back = random.Random(0).randbytes(_TEST_BYTES), bytearray(_TEST_BYTES)
        transport.write_memory(transport.memory.start, sent)
        transport.read_memory(transport.memory.start, memoryview(back))
    if back != sent:
        raise DeviceFault(f"the Ethernet test failed: {uri} gave back other bytes than it got")
    return f"The Ethernet test passed: {_TEST_BYTES:,} bytes went to {uri} and back."


def _await_board(uri: str) -> Transport:
    deadline = time.monotonic() + LINK_SECONDS
    while True:
        try:
            return connect(uri)
        except DeviceNotFound as error:
            if time.monotonic() > deadline:
                raise DeviceNotFound(
                    "the board works over its serial port, but not over Ethernet. Check the "
                    f"module's wiring, and that its jack's LEDs are lit. The last try gave: {error}"
                ) from None
        time.sleep(0.5)
