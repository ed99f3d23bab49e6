"""The accelerator's two AXI ports, with the signal names of the AMBA specification."""

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.memory import ADDRESS_BITS

INCREMENTING_BURST = 0b01
#: Normal, non-cacheable, bufferable.
NORMAL_MEMORY = 0b0011


def _address_channel(prefix: str) -> dict[str, wiring.Member]:
    widths = {
        "id": 1,
        "addr": ADDRESS_BITS,
        "len": 8,
        "size": 3,
        "burst": 2,
        "lock": 1,
        "cache": 4,
        "prot": 3,
        "valid": 1,
    }
    return {prefix + name: Out(width) for name, width in widths.items()} | {prefix + "ready": In(1)}


def read_signature(data_bits: int) -> wiring.Signature:
    """The AR and R channels of AXI4, as the manager sees them."""
    data = {"rid": In(1), "rdata": In(data_bits), "rresp": In(2), "rlast": In(1)}
    return wiring.Signature(_address_channel("ar") | data | {"rvalid": In(1), "rready": Out(1)})


def write_signature(data_bits: int) -> wiring.Signature:
    """The AW, W and B channels of AXI4, as the manager sees them."""
    data = {"wdata": Out(data_bits), "wstrb": Out(data_bits // 8), "wlast": Out(1)}
    data |= {"wvalid": Out(1), "wready": In(1)}
    response = {"bid": In(1), "bresp": In(2), "bvalid": In(1), "bready": Out(1)}
    return wiring.Signature(_address_channel("aw") | data | response)


def memory_signature(data_bits: int) -> wiring.Signature:
    """All of AXI4, as the manager sees it."""
    return wiring.Signature(
        {"read": Out(read_signature(data_bits)), "write": Out(write_signature(data_bits))}
    )


def lite_signature(address_bits: int) -> wiring.Signature:
    """AXI4-Lite with 32-bit data, as the manager sees it."""
    outputs = {"awaddr": address_bits, "awprot": 3, "awvalid": 1, "wdata": 32, "wstrb": 4}
    outputs |= {"wvalid": 1, "bready": 1, "araddr": address_bits, "arprot": 3, "arvalid": 1}
    outputs |= {"rready": 1}
    inputs = {"awready": 1, "wready": 1, "bresp": 2, "bvalid": 1, "arready": 1, "rdata": 32}
    inputs |= {"rresp": 2, "rvalid": 1}
    return wiring.Signature(
        {name: Out(width) for name, width in outputs.items()}
        | {name: In(width) for name, width in inputs.items()}
    )
