"""`tilemac.explain`, and the page that it returns."""

import html
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tilemac_spec.config import Config, resolve_config

from ...runtime.operand import Operand
from ..output import replacing


class Explanation:
    """A web page that needs no other file and no network. A notebook shows it inline."""

    def __init__(self, text: str, summary: str) -> None:
        self._text, self._summary = text, summary

    @property
    def html(self) -> str:
        """The whole page."""
        return self._text

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. An existing file is replaced only once the new one is complete."""
        with replacing(Path(path)) as file:
            file.write(self._text.encode())

    def __str__(self) -> str:
        return self._summary

    def __repr__(self) -> str:
        return f"<Explanation of {self._summary}; save('page.html') writes it>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and names apart from the notebook's.
        return (
            '<iframe title="tilemac explain" sandbox="allow-scripts" '
            f'style="width: 100%; height: 720px; border: 0" srcdoc="{html.escape(self._text)}">'
            "</iframe>"
        )


def explain(a: ArrayLike, b: ArrayLike, *, config: Config | str | None = None) -> Explanation:
    """Run a @ b on the RTL, and follow that run through every layer on one web page.

    Each operand is a matrix or a vector, of whole numbers that all fit int8 or all fit uint8.
    `config` is a Config or a preset's name.
    """
    return explain_call(a, b, config, [])


def explain_call(
    a: ArrayLike, b: ArrayLike, config: Config | str | None, origin: list[str]
) -> Explanation:
    """As `explain`. `origin` is lines of Python that say where `a` and `b` came from."""
    # These load Amaranth and the simulator, which `from tilemac import *` must not.
    from . import page, run

    given = {"a": Operand.of(a, "a").values(), "b": Operand.of(b, "b").values()}
    left, right = (_eight_bit_matrix(name, values) for name, values in given.items())
    if left.shape[1] != right.shape[0]:
        raise ValueError(
            f"cannot multiply shapes {given['a'].shape} and {given['b'].shape}: a's rows have "
            f"{left.shape[1]} values, and b's columns have {right.shape[0]}"
        )
    call = list(origin)
    for (name, values), used in zip(given.items(), (left, right), strict=True):
        if values.ndim == 1:
            call.append(f"{name} = {name}.reshape{used.shape}")
        if values.dtype != used.dtype:
            call.append(f"{name} = {name}.astype(np.{used.dtype})  # every value fits")
    config = resolve_config("default" if config is None else config)
    if options := [format.name.lower() for format in config.formats[1:]]:
        raise ValueError(f"explain draws the plain array, so give it a Config without {options[0]}")
    recorded = run.record(left, right, config)
    size = f"{left.shape[0]} x {right.shape[1]} x {left.shape[1]}"
    data = page.describe(recorded, [*call, "c = tm.matmul(a, b)"])
    converted = (left.dtype, right.dtype) != (given["a"].dtype, given["b"].dtype)
    text = page.render(data | {"converted": converted})
    summary = f"a {size} product in {recorded.cycles:,} cycles"
    if recorded.window < recorded.length:
        summary += f", with a window on the first {recorded.window:,}"
    return Explanation(text, summary)


def _eight_bit_matrix(name: str, values: np.ndarray) -> np.ndarray:
    """The values as the array takes them. Any other product is several runs, not one."""
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(
            f"{name} has shape {values.shape}; explain follows one product, so it needs a matrix "
            "or a vector that is not empty"
        )
    if values.ndim == 1:
        values = values[None, :] if name == "a" else values[:, None]
    if values.dtype in (np.int8, np.uint8):
        return values
    for dtype in np.int8, np.uint8:
        with np.errstate(invalid="ignore"):
            narrow = values.astype(dtype)
        if np.array_equal(narrow, values):
            return narrow
    # In its own dtype, the least integer has no absolute value.
    advice = f". Quantise it first, as with np.round({name} / abs(1.0 * {name}).max() * 127)"
    raise ValueError(
        f"{name} holds {values.dtype} values from {values.min()} to {values.max()}; explain "
        "follows one 8-bit pass, so it needs whole numbers from -128 to 127, or from 0 to 255"
        f"{advice if np.isfinite(values).all() else ''}"
    )
