"""Computing nodes at load, without letting a small file ask for much memory."""

from collections.abc import Iterable, Mapping

import numpy as np

from .inference import UNKNOWN, Kind
from .ops import Op, subgraphs

_RANDOM = {"Bernoulli", "Dropout", "Multinomial"}
_RANDOM |= {f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")}
_BASE_ALLOWANCE = 128 << 20
#: Their results' sizes depend on values, but come to at most an index for each axis and element.
_SELECTIONS = {"Compress", "NonZero", "Unique"}


def allowance(constants: Iterable[np.ndarray]) -> int:
    """The bytes that may be computed at load. Widening and transposing weights takes multiples."""
    return _BASE_ALLOWANCE + 16 * sum(constant.nbytes for constant in constants)


def folded_bytes(op: Op, kinds: Mapping[str, Kind], constants: Mapping[str, np.ndarray]) -> float:
    """What a node's results would take. It is infinite if the node must wait for a run."""
    if op.type in _RANDOM or op.holds_product or any(subgraphs(op.proto)):
        return np.inf
    if not all(name in constants for name in op.reads):
        return np.inf
    if op.type in _SELECTIONS:
        x = constants[op.inputs[0]]
        return 8 * x.size * max(x.ndim, len(op.outputs))
    sizes = [kinds.get(name, UNKNOWN).nbytes for name in op.outputs if name]
    return sum(np.inf if size is None else size for size in sizes)
