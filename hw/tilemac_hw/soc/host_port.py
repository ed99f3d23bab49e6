"""The host's way into device memory."""

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.link import ADDRESS_BYTES

ACCESS = data.StructLayout({"address": 8 * ADDRESS_BYTES, "write": 1, "data": 8})
#: `data` is the byte that a read found. `missed` says that nothing is at the address.
ANSWER = data.StructLayout({"data": 8, "missed": 1})
#: The most requests that have been taken and not answered.
MOST_UNANSWERED = 16

#: A request moves one byte, and the memory may keep it waiting for any time. Each gets one answer,
#: in order, in a later cycle. A write is answered once the accelerator would read what it wrote.
HOST_PORT = wiring.Signature(
    {
        "request": Out(stream.Signature(ACCESS)),
        "answer": In(stream.Signature(ANSWER, always_ready=True)),
    }
)
