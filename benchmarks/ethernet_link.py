"""What a board's Ethernet costs, in simulated time: `python -m benchmarks.ethernet_link [BOARD]`.

The board runs at its real clock beside the PHY's. The host's own time is not counted.
"""

import sys

from tests.transport.udp.networks import SimulatedNetwork
from tilemac_spec.datagram import WIRE_BYTES_A_SECOND

from .serial_link import measure

#: A packet's delay each way, besides its time on the board's wire: a quick host, and a slow one.
LATENCIES = (50e-6, 250e-6)
BULK_BYTES = 1 << 17

if __name__ == "__main__":
    board = sys.argv[1] if sys.argv[1:] else "ulx3s-85f"
    for latency in LATENCIES:
        print(f"{board}, with {1e6 * latency:g} us of latency each way")
        measure(
            SimulatedNetwork(board, latency=latency), BULK_BYTES, WIRE_BYTES_A_SECOND, 2 * latency
        )
