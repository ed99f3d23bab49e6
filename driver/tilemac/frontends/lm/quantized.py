"""A checkpoint's matrices as int8, which are kept in tilemac's cache from one run to the next.

An entry is one safetensors file. For each matrix it has NAME.values, int8 [inputs, outputs], and
NAME.scales, float32 [1, outputs]. The head also has NAME.mean and NAME.spread, float32 [inputs].
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from tilemac_build import cache

from ...compiler.compose import Weights, linear
from ..numpy.tracer import Tracer, compose
from .checkpoint import Checkpoint
from .families import Transformer
from .settings import Settings

#: Part of each entry's key. It goes up with any change to what an entry holds.
FORMAT_VERSION = 1
_FILE = "weights.safetensors"
#: Tokens of the head that are worked on at once.
_BAND = 1024

Tensors = dict[str, np.ndarray]


class Matrix:
    """The right operand of a traced product."""

    __array_ufunc__ = None

    def __init__(self, tensors: Tensors, name: str) -> None:
        self.weights = Weights(tensors[f"{name}.values"], tensors[f"{name}.scales"])
        self._mean, self._spread = tensors.get(f"{name}.mean"), tensors.get(f"{name}.spread")

    def __rmatmul__(self, x: Tracer) -> Tracer:
        if self._mean is None:
            return self._product(x)
        return self._product(x * self._spread) + (x * self._mean).sum(-1, keepdims=True)

    def _product(self, x: Tracer) -> Tracer:
        shape = (*x.shape[:-1], self.weights.values.shape[1])
        return compose(partial(linear, weights=self.weights), [x], shape)


class _Quantizer(Checkpoint):
    """Quantises each matrix that a family asks for."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.tensors: Tensors = {}

    def matrix(self, name: str, inputs: int, outputs: int, *, transposed: bool) -> None:
        self._add(name, super().matrix(name, inputs, outputs, transposed=transposed))

    def head(self, name: str, width: int, vocabulary: int) -> None:
        """Each row is stored as mean + spread * row, so that all rows are of a size.

        A few of the last norm's outputs can be hundreds of times the rest, and meet rows that are
        nearly the same for every token. As they are, both would round too coarsely.
        """
        rows = self.array(name, vocabulary, width).copy()
        mean = rows.mean(0, dtype=np.float64).astype(np.float32)
        rows -= mean
        bands = (rows[at : at + _BAND] for at in range(0, vocabulary, _BAND))
        spread = np.sqrt(sum(np.square(band).sum(0) for band in bands) / np.float32(vocabulary))
        np.divide(rows, spread, out=rows, where=spread > 0)
        self.tensors |= {f"{name}.mean": mean, f"{name}.spread": spread}
        self._add(name, rows.T)

    def _add(self, name: str, matrix: np.ndarray) -> None:
        weights = Weights.from_float(matrix)
        values = np.ascontiguousarray(weights.values)
        self.tensors |= {f"{name}.values": values, f"{name}.scales": weights.scales}


class _Quantized(Checkpoint):
    """Gives each matrix from the cache, and all else from the checkpoint."""

    def __init__(self, folder: Path, tensors: Tensors) -> None:
        super().__init__(folder)
        self._tensors = tensors

    def matrix(self, name: str, inputs: int, outputs: int, *, transposed: bool) -> Matrix:
        return Matrix(self._tensors, name)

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
    quantizer = _Quantizer(folder)

    def build(entry: Path) -> None:
        family(config, quantizer)
        try:
            save_file(quantizer.tensors, entry / _FILE)
        except SafetensorError as error:
            raise OSError(str(error)) from None
        quantizer.tensors.clear()

    stamps = map(_stamp, quantizer.paths)
    key = cache.digest(f"version {FORMAT_VERSION}", folder / "config.json", *stamps)
    tensors = load_file(cache.entry("weights", key, build, label=f"int8 weights ({label})") / _FILE)
    nbytes = sum(array.size for array in tensors.values() if array.dtype == np.int8)
    return Loaded(family(config, _Quantized(folder, tensors)), nbytes)


def _stamp(path: Path) -> str:
    """To read a file for a digest would take as long as to quantise it."""
    status = path.stat()
    times = status.st_mtime_ns, status.st_ctime_ns
    return f"{path.resolve()} {status.st_ino} {status.st_size} {times}"
