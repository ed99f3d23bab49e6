"""The scales and zero points of an ONNX model's integer inputs and outputs.

ONNX keeps them in the nodes: the DequantizeLinear that reads an input, and the QuantizeLinear that
makes an output.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..importer import Arrays, Port
from .ops import Op

#: Operators whose output holds integers of their first input, on the same scale.
_KEEP_SCALE = {"Flatten", "Gather", "Identity", "MaxPool", "Pad", "Reshape", "Slice", "Split"}
_KEEP_SCALE |= {"DepthToSpace", "SpaceToDepth", "Squeeze", "Transpose", "Unsqueeze"}


def with_scales(ports: Sequence[Port], ops: Sequence[Op], constants: Arrays) -> tuple[Port, ...]:
    """The ports, with a scale and a zero point on each that has exactly one constant pair."""
    if not any(port.dtype.kind in "iu" for port in ports):
        return tuple(ports)
    # Each value stands for the first of the chain of operators that only move it.
    origins: dict[str, str] = {}
    for op in ops:
        if op.type in _KEEP_SCALE:
            origins |= dict.fromkeys(op.outputs[:1], origins.get(op.input(0), op.input(0)))

    def described(port: Port) -> Port:
        nodes = _quantising(origins.get(port.name, port.name), ops, origins)
        pairs = {_pair(op, constants) for op in nodes}
        if port.dtype.kind not in "iu" or len(pairs) != 1 or (pair := pairs.pop()) is None:
            return port
        return dataclasses.replace(port, scale=pair[0], zero_point=pair[1])

    return tuple(map(described, ports))


def _quantising(name: str, ops: Sequence[Op], origins: Mapping[str, str]) -> Iterator[Op]:
    """The nodes that say which real values the integers `name` stand for."""
    for op in ops:
        reads = op.type == "DequantizeLinear" and origins.get(op.input(0), op.input(0)) == name
        if reads or (op.type == "QuantizeLinear" and name in op.outputs):
            yield op


def _pair(op: Op, constants: Arrays) -> tuple[float, int] | None:
    scale = constants.get(op.input(1))
    zero = constants.get(op.input(2)) if op.input(2) else np.zeros((), int)
    if scale is None or zero is None or scale.size != 1 or zero.size != 1:
        return None
    return (float(scale.item()), int(zero.item())) if 0 < scale.item() < np.inf else None
