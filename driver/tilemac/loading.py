"""`tilemac.load_model` and `load_language_model`: finding the front end that reads a model."""

import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .frontends.importer import Importer, missing_extra
from .frontends.network import Network
from .frontends.units import Replacements
from .runtime.device import Device
from .runtime.opening import open_with_float_lanes, resolve_device

if TYPE_CHECKING:
    from .frontends.lm.model import LanguageModel

LFS_POINTER = b"version https://git-lfs"
#: What people take for a model, by its first bytes.
_OTHER_FILES = {
    LFS_POINTER: (
        "a Git LFS pointer, not the model that it points to; fetch that with `git lfs pull`"
    ),
    b"<!doctype html": "a web page, not a model; download the raw file",
    b"<html": "a web page, not a model; download the raw file",
    b"pk\x03\x04": "a zip archive, as PyTorch and Keras save; export it to ONNX or TFLite",
    b"\x89hdf": "a Keras HDF5 file; convert it to TFLite or ONNX",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\x93numpy": "a NumPy array, not a model",
}


def load_model(
    path: str | os.PathLike[str],
    *,
    device: Device | str | None = None,
    precision: str | None = None,
    units: Mapping[str, Any] | None = None,
) -> Network:
    """Load a TFLite or an ONNX model on a device.

    device: a Device or a URI, as for `matmul`.
    precision: for a model's float products, as for `matmul`.
    units: custom units of the device, each by the name or the kind of operator that it replaces.
    """
    importer = read_model(path, units)
    return Network(importer, resolve_device(device), precision)


def load_language_model(
    model: str | os.PathLike[str], *, device: Device | str | None = None
) -> "LanguageModel":
    """Load a Llama, GPT-2 or GPT-NeoX model, given its name on Hugging Face or its folder.

    device: a Device with float lanes, or a URI. A simulator or the model that is opened for it has
        the `transformer` preset, and stays open until it is closed as `.device`.
    """
    if isinstance(device, str | None):
        return language_models().load(model, lambda: open_with_float_lanes(device))
    opened = resolve_device(device)
    return language_models().load(model, lambda: opened)


def language_models() -> ModuleType:
    """Their front end, which needs an extra."""
    try:
        return importlib.import_module(".frontends.lm.model", __package__)
    except ModuleNotFoundError as error:
        raise missing_extra("a language model", "generate", error) from None


def read_model(path: str | os.PathLike[str], units: Mapping[str, Any] | None = None) -> Importer:
    """The importer of the model in this file. It needs no device."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"a model is given by its path, not as {type(path).__name__}")
    path = Path(path).expanduser()
    name = file_format(path)
    try:
        package = ".saved" if name == "saved" else f".frontends.{name}"
        return importlib.import_module(package, __package__).read(path, Replacements(units))
    except ModuleNotFoundError as error:
        raise missing_extra(f"reading {path}", name, error) from None


def file_format(path: Path) -> str:
    """The name of the importer's package, and of its extra. The contents outrank the suffix."""
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise ValueError(f"{path} is empty")
    if start[4:8] == b"TFL3":
        return "tflite"
    # A zip archive's first member has its name at byte 30.
    if start.startswith(b"PK") and start[30:].startswith(b"program.json"):
        return "saved"
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for magic, kind in _OTHER_FILES.items():
        if text.startswith(magic):
            raise ValueError(f"{path} is {kind}")
    # ONNX has no magic number, but its writers begin with field 1, the version.
    if start[0] == 0x08 or path.suffix.lower() == ".onnx":
        return "onnx"
    if path.suffix.lower() == ".tflite":
        cause = "truncated" if len(start) < 8 else "not a TFLite model"
        raise ValueError(f"{path} is {cause}: it lacks the mark TFL3 at byte 4")
    raise ValueError(f"{path} is neither a TFLite nor an ONNX model")
