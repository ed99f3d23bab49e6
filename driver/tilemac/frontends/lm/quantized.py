"""A checkpoint's matrices as int8, which are kept in tilemac's cache from one run to the next.

An entry is one safetensors file. For each matrix it has NAME.values, int8 [inputs, outputs], and
NAME.scales, float32 [1, outputs]. The first that reads each norm also has NAME.gain, and the head
NAME.mean and NAME.spread, all float32 [inputs].
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from tilemac_build import cache

from ...compiler.compose import GraphBuilder, Weights, linear
from ...compiler.graph.nodes import Tensor
from ..numpy.tracer import Tracer, compose
from .checkpoint import Checkpoint
from .families import Transformer
from .settings import Settings

#: Part of each entry's key. It goes up with any change to what an entry holds.
FORMAT_VERSION = 1
_FILE = "weights.safetensors"

Tensors = dict[str, np.ndarray]


class Matrix:
    """The right operand of a traced product."""

    __array_ufunc__ = None

    def __init__(self, tensors: Tensors, name: str) -> None:
        self.weights = Weights(tensors[f"{name}.values"], tensors[f"{name}.scales"])
        self._label = name.removesuffix(".weight")
        self._mean, self._spread = tensors.get(f"{name}.mean"), tensors.get(f"{name}.spread")

    def __rmatmul__(self, x: Tracer) -> Tracer:
        if self._mean is None:
            return self._product(x)
        return self._product(x * self._spread) + (x * self._mean).sum(-1, keepdims=True)

    def _product(self, x: Tracer) -> Tracer:
        shape = (*x.shape[:-1], self.weights.values.shape[1])
        return compose(self._build, [x], shape)

    def _build(self, g: GraphBuilder, x: Tensor) -> Tensor:
        g.label = self._label
        return linear(g, x, self.weights)


class _Quantizer(Checkpoint):
    """Notes the matrices that a family asks for, and then quantises them."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._unread: dict[str, Callable[[], np.ndarray]] = {}
        self._tensors: Tensors = {}

    def matrix(self, name: str, inputs: int, outputs: int, *, transposed: bool) -> None:
        self._unread[name] = partial(super().matrix, name, inputs, outputs, transposed=transposed)

    def gain(self, readers: Sequence[str]) -> float:
        """Rows are brought to one size, so that a few large ones do not set the columns' scales."""
        if readers:
            matrices = {name: self._unread.pop(name)() for name in readers}
            spreads = [_spread(matrix) for matrix in matrices.values()]
            gain = np.linalg.norm([it / (np.linalg.norm(it) or 1) for it in spreads], axis=0)
            self._tensors[f"{readers[0]}.gain"] = gain
            for name, matrix in matrices.items():
                self._add(name, matrix, gain)
        return 1.0

    def head(self, name: str, width: int, vocabulary: int) -> None:
        """Its rows lose their means too.

        A few of the last norm's outputs can be hundreds of times the rest, and meet rows that are
        nearly the same for every token. As they are, both would round too coarsely.
        """
        matrix = super().head(name, width, vocabulary)
        mean = matrix.mean(1, dtype=np.float64).astype(np.float32)
        matrix = matrix - mean[:, None]
        self._tensors |= {f"{name}.mean": mean, f"{name}.spread": (spread := _spread(matrix))}
        self._add(name, matrix, spread)

    def finish(self) -> Tensors:
        """All that an entry holds."""
        for name, read in self._unread.items():
            self._add(name, read())
        return self._tensors

    def _add(self, name: str, matrix: np.ndarray, gain: np.ndarray | None = None) -> None:
        if gain is not None:
            matrix = matrix / np.maximum(gain, np.finfo(np.float32).tiny)[:, None]
        weights = Weights.from_float(matrix)
        values = np.ascontiguousarray(weights.values)
        self._tensors |= {f"{name}.values": values, f"{name}.scales": weights.scales}


def _spread(matrix: np.ndarray) -> np.ndarray:
    """Each row's root mean square."""
    return np.sqrt(np.einsum("kn,kn->k", matrix, matrix) / np.float32(matrix.shape[1]))


class _Quantized(Checkpoint):
    """Gives each matrix from the cache, and all else from the checkpoint."""

    def __init__(self, folder: Path, tensors: Tensors) -> None:
        super().__init__(folder)
        self._tensors = tensors

    def matrix(self, name: str, inputs: int, outputs: int, *, transposed: bool) -> Matrix:
        return Matrix(self._tensors, name)

    def gain(self, readers: Sequence[str]) -> np.ndarray | float:
        return self._tensors[f"{readers[0]}.gain"] if readers else 1.0

    def head(self, name: str, width: int, vocabulary: int) -> Matrix:
        return Matrix(self._tensors, name)


class Loaded(NamedTuple):
    """A model whose products can be traced, and the bytes of their weights."""

    model: Transformer
    weight_bytes: int


def load(
    family: Callable[[Settings, Checkpoint], Transformer],
    config: Settings,
    folder: Path,
    label: str,
) -> Loaded:
    """The weights are quantised only if the cache has none for the files as they now are."""

    def build(entry: Path) -> None:
        family(config, quantizer := _Quantizer(folder))
        try:
            save_file(quantizer.finish(), entry / _FILE)
        except SafetensorError as error:
            raise OSError(str(error)) from None

    stamps = map(_stamp, Checkpoint(folder).paths)
    key = cache.digest(f"int8 weights, version {FORMAT_VERSION}", folder / "config.json", *stamps)
    tensors = load_file(cache.entry("weights", key, build, label=f"int8 weights ({label})") / _FILE)
    nbytes = sum(array.size for array in tensors.values() if array.dtype == np.int8)
    return Loaded(family(config, _Quantized(folder, tensors)), nbytes)


def _stamp(path: Path) -> str:
    """To read a file for a digest would take as long as to quantise it."""
    status = path.stat()
    times = status.st_mtime_ns, status.st_ctime_ns
    return f"{path.resolve()} {status.st_ino} {status.st_size} {times}"
