"""The operands of a command that takes either two .npy files or `--shape`."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import numpy as np

ShapeOption = Annotated[
    str | None,
    typer.Option("--shape", metavar="M,N,K", help="Multiply random int8, M x K by K x N."),
]


def parse_shape(text: str) -> tuple[int, int, int]:
    """M, N and K from "M,N,K" or "MxNxK"."""
    parts = re.split(r"\s*[,x\N{MULTIPLICATION SIGN}]\s*|\s+", text.strip().lower())
    if len(parts) != 3 or not all(part.isdecimal() and int(part) for part in parts):
        raise ValueError(f"--shape takes three sizes of at least 1, as in 32,32,32, not {text!r}")
    m, n, k = map(int, parts)
    return m, n, k


def random_operands(m: int, n: int, k: int) -> "tuple[np.ndarray, np.ndarray]":
    """Two int8 matrices that are the same in every run."""
    import numpy as np

    from ..runtime.limits import check_fits_host

    check_fits_host(2 * (m * k + k * n) + 8 * m * n, f"a product of shape {m},{n},{k}")
    rng = np.random.default_rng(0)
    return rng.integers(-128, 128, (m, k), np.int8), rng.integers(-128, 128, (k, n), np.int8)
