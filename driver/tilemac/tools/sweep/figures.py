"""What a worker computes. Everything that it needs comes in the arguments."""

import contextlib
import dataclasses
import functools
import importlib.util
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tilemac_build import cache
from tilemac_spec.config import MEMORY_PARAMETERS, Config

from ...compiler import MatmulProblem, compile_matmul
from ...compiler.tile.layout import ceil_div
from ...loading import load_model
from ...runtime import opening
from ...runtime.profiling.profile import Profile
from ...runtime.weights import quantize, sparsify
from ...transport import Uri
from ..bench.measure import measure
from ..bench.shapes import Shape
from ..operands import random_operands
from .space import File, Product

#: Figures by their columns' names, or else an "error". JSON can hold them.
Figures = dict[str, Any]

#: Without OpenSTA every Config has the same clock, so that cycles rank them.
_ASSUMED_MHZ = 100
_PACKAGES = ("tilemac", "tilemac_spec", "tilemac_hw", "tilemac_fw", "tilemac_sim")


@functools.cache
def code_digest() -> str:
    """A digest of all the code that a figure depends on."""
    found = [importlib.util.find_spec(name) for name in _PACKAGES]
    return cache.digest(*(Path(spec.origin).parent for spec in found if spec and spec.origin))


def attempt(code: str, function: Callable[..., Figures], *arguments: Any) -> Figures:
    """The function's figures, or the reason why there are none."""
    if code != code_digest():
        return {
            "error": "the worker has other sources of tilemac; install the same on each machine"
        }
    try:
        return function(*arguments)
    except Exception as error:
        return failure(error)


def failure(error: BaseException) -> Figures:
    """What is recorded for an error."""
    return {"error": f"{type(error).__name__}: {error}"}


def cycles(
    parameters: dict[str, Any], method: str, what: Product | File, board: str | File | None = None
) -> Figures:
    """The cycles of one run of a workload: with a `board`'s SDRAM, or else the reference memory."""
    config = Config(**parameters)
    with contextlib.ExitStack() as stack:
        uri = "sim" if method == "rtl" else "model"
        if board is not None and (found := find_board(board)).sdram:
            # A Config that the board refuses, for its odd rows say, still has an estimate.
            built = {name: getattr(found.config, name) for name in MEMORY_PARAMETERS}
            config = dataclasses.replace(config, depthwise=False, **built)
            if method == "rtl":
                name = board if isinstance(board, str) else stack.enter_context(_on_disk(board))
                uri = str(Uri("sim", options={"board": str(name)}))
        if isinstance(what, File):
            figures = _model_cycles(config, uri, what)
        elif what.format == "int8":
            figures = {"cycles": _product_cycles(config, uri, Shape(*what.shape)), "format": "int8"}
        else:
            figures = _format_cycles(config, uri, what)
    return figures | {"cycles_source": method}


def _product_cycles(config: Config, uri: str, shape: Shape) -> int | None:
    if uri != "model":
        with opening.open(uri, config=config) as device:
            return measure(device, shape).cycles

    def pitch(nbytes: int) -> int:
        return ceil_div(nbytes, config.bus_bytes) * config.bus_bytes

    m, n, k = shape
    problem = MatmulProblem(m=m, n=n, k=k, a_pitch=pitch(k), b_pitch=pitch(n), c_pitch=pitch(4 * n))
    return compile_matmul(problem, config).estimated_cycles


def _format_cycles(config: Config, uri: str, product: Product) -> Figures:
    """The cycles in the product's format, or in int8 passes if the Config lacks that format."""
    has_format = getattr(config, product.format)
    a, b = random_operands(*product.shape)
    weights: Any = b
    if product.format == "bf16":
        a, weights = a / np.float32(128), b / np.float32(128)
    elif has_format:
        weights = quantize(b) if product.format == "int4" else sparsify(b, prune=True)
    precision = "bf16" if has_format and product.format == "bf16" else None
    with opening.open(uri, config=config) as device:
        left, right = device.asarray(a), device.asarray(weights)
        with device.profile() as profile:
            device.matmul(left, right, precision=precision)
    return {"cycles": _count(profile), "format": product.format if has_format else "int8"}


def _count(profile: Profile) -> int:
    return profile.estimated_cycles if profile.cycles is None else profile.cycles


def _model_cycles(config: Config, uri: str, model: File) -> Figures:
    with _on_disk(model) as path, opening.open(uri, config=config) as device:
        network = load_model(path, device=device)
        inputs = {port.name: _zeros(port) for port in network.inputs}
        with device.profile() as profile:
            network.run(inputs)
        return {
            "cycles": _count(profile),
            "host_operators": sum(item.where == "host" for item in network.placement),
        }


def _zeros(port: Any) -> np.ndarray:
    """Zeros for a model's input. A size that it leaves open is taken as 1."""
    if port.shape is None:
        raise ValueError(f"the model gives no shape for its input {port.name!r}")
    return np.zeros([n if isinstance(n, int) else 1 for n in port.shape], port.dtype)


def area(parameters: dict[str, Any], method: str, board: str | File) -> Figures:
    """The resources and the Fmax of the board's whole design, with this Config in it."""
    from ..fpga.sizing import size_up

    found = size_up(dataclasses.replace(find_board(board), config=Config(**parameters)), method)
    return found.resources._asdict() | {
        "area_source": found.resources_source,
        "fits": found.fits,
        "fmax_mhz": found.fmax_mhz,
        "fmax_source": found.fmax_source,
    }


def cell_area(parameters: dict[str, Any], method: str, liberty: File) -> Figures:
    """The block in standard cells, and its Fmax with no wires."""
    from ..asic.report import measure as map_to_cells

    with _on_disk(liberty) as path:
        found = map_to_cells(Config(**parameters), path)
    return {
        "cell_um2": found.total.um2,
        "ram_bits": found.total.ram_bits,
        "area_source": method,
        "fmax_mhz": round(1000 / found.path.nanoseconds, 1) if found.path else _ASSUMED_MHZ,
        "fmax_source": "opensta" if found.path else "assumed",
    }


def find_board(board: str | File) -> Any:
    """The Board that a name or a file stands for."""
    from ..fpga import load_board

    if isinstance(board, str):
        return load_board(board)
    with _on_disk(board) as path:
        return load_board(str(path))


@contextlib.contextmanager
def _on_disk(file: File) -> Iterator[Path]:
    """A temporary copy of the file. Errors name it without the temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, file.name)
        path.write_bytes(file.content)
        try:
            yield path
        except Exception as error:
            error.args = tuple(
                part.replace(str(path), file.name) if isinstance(part, str) else part
                for part in error.args
            )
            raise
