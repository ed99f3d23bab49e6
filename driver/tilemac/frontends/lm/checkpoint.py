"""A model's parameters, read by name from one safetensors file or several."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It gives NumPy the bfloat16 that safetensors asks for by name.
import numpy as np
from safetensors import SafetensorError, safe_open

from .files import read_json

_FLOATS = "BF16", "F16", "F32"


class Checkpoint:
    """Each tensor's shape is checked against the one that config.json implies."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.paths = folder, _weight_files(folder)
        self._homes: dict[str, Path] = {}
        for path in self.paths:
            with _opened(path) as file:
                self._homes |= dict.fromkeys(file.keys(), path)

    def __contains__(self, name: str) -> bool:
        return self._stored_name(name) in self._homes

    def table(self, name: str, *shape: int) -> np.ndarray:
        """A tensor in the dtype that it is stored in."""
        if name not in self:
            raise ValueError(
                f"the weights in {self.folder} have no {name}, which config.json implies"
            )
        path = self._homes[name := self._stored_name(name)]
        with _opened(path) as file:
            part = file.get_slice(name)
            if (dtype := part.get_dtype()) not in _FLOATS:
                raise ValueError(f"{path}: {name} is {dtype}; tilemac reads {', '.join(_FLOATS)}")
            if (found := tuple(part.get_shape())) != shape:
                raise ValueError(f"{path}: {name} has shape {found}; config.json implies {shape}")
            return file.get_tensor(name)

    def array(self, name: str, *shape: int) -> np.ndarray:
        """A tensor as float32."""
        values = self.table(name, *shape).astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            raise ValueError(f"the weights in {self.folder} have an infinity or a NaN in {name}")
        return values

    def matrix(self, name: str, inputs: int, outputs: int, *, transposed: bool) -> Any:
        """The right operand of a product, [inputs, outputs], which may be stored `transposed`."""
        if transposed:
            return self.array(name, outputs, inputs).T
        return self.array(name, inputs, outputs)

    def gain(self, readers: Sequence[str]) -> np.ndarray | float:
        """What these matrices' common input must be scaled by, if their rows have been scaled."""
        return 1.0

    def head(self, name: str, width: int, vocabulary: int) -> Any:
        """The matrix [width, vocabulary] that gives the logits. It has a stored row a token."""
        return self.array(name, vocabulary, width).T

    def _stored_name(self, name: str) -> str:
        """A model that was saved without its head, as the first GPT-2 was, lacks the prefix."""
        return name if name in self._homes else name.partition(".")[2]


def _weight_files(folder: Path) -> list[Path]:
    whole, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if whole.exists():
        return [whole]
    if not index.exists():
        pickled = any(folder.glob("pytorch_model*.bin"))
        advice = "; load its .bin files in transformers, and save them with save_pretrained()"
        raise FileNotFoundError(f"{folder} has no weights file {whole.name}{advice * pickled}")
    homes = read_json(index).get("weight_map")
    if not isinstance(homes, dict) or not all(isinstance(it, str) for it in homes.values()):
        raise ValueError(f"{index} has no weight_map from tensors to files")
    paths = [folder / name for name in sorted(set(homes.values()))]
    for path in paths:
        if not path.is_file():
            raise FileNotFoundError(f"the weights file {path} is missing; {index.name} lists it")
    return paths


def _opened(path: Path) -> Any:
    with path.open("rb") as file:
        if file.read(32).startswith(b"version https://git-lfs"):
            raise ValueError(f"{path} is a Git LFS pointer; fetch the weights with `git lfs pull`")
    try:
        return safe_open(path, framework="numpy")
    except SafetensorError as error:
        raise ValueError(
            f"the weights file {path} is truncated or damaged ({error}); fetch it again"
        ) from None
