"""Refusing a graph that the host could not compile and run. A tiny file can describe a huge one."""

import math

import numpy as np

from tilemac_spec.config import Config

from ...compiler.executable import Role
from ...compiler.graph.nest_fusion import Insert, Layer
from ...compiler.graph.nodes import Conv, Pool, Update
from ...compiler.graph.schedule import Schedule
from ...compiler.tile.windows import POINT
from ...errors import OutOfHostMemory
from ..limits import check_fits_host

#: The compiler holds every block's operations at once. By tracemalloc, one takes 5 to 25 KB.
_BLOCK_BYTES = 12 << 10


def check_host_memory(schedule: Schedule, config: Config) -> None:
    """Raise unless the host has room for the compiler's work, the inputs and the outputs."""
    memory = schedule.memory
    layers = (it for it in schedule.layers if it.nodes[-1].output not in memory.aliases)
    blocks = sum(_blocks(layer, config) for layer in layers)
    ports = sum(slot.nbytes for slot in memory.slots if slot.role in (Role.INPUT, Role.OUTPUT))
    nbytes = blocks * _BLOCK_BYTES + ports
    what = f"compiling and running about {blocks:,} blocks, on {memory.nbytes:,} bytes of tensors,"
    check_fits_host(nbytes, what)
    try:
        # This only reserves addresses. A simulator's memory may have taken most of a cap on those.
        np.empty(nbytes, np.uint8)
    except MemoryError:
        raise OutOfHostMemory(
            f"{what} needs about {nbytes / 2**30:,.1f} GiB of host memory, and this process has "
            "less left; use a smaller input"
        ) from None


def _blocks(layer: Layer, config: Config) -> int:
    """Roughly: a block is half the accumulators, and a window slides over one image at a time."""
    node, tensors, images = layer.nodes[0], layer.outputs, 0
    if isinstance(node, Update | Insert):
        tensors = node.inputs[-1:]
    elif isinstance(node, Conv | Pool):
        tensors += node.inputs[:1]
        images = 0 if node.window == POINT else node.output.shape[0]
    elements = max((math.prod(tensor.shape) for tensor in tensors), default=0)
    return max(images, 2 * elements // (config.accumulator_rows * config.cols))
