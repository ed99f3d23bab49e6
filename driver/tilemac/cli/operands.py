"""The operands of a command that takes either two .npy files or `--shape`."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import numpy as np

ShapeOption = Annotated[
    str | None,
    typer.Option("--shape", metavar="M,N,K", help="Multiply random int8, M x K by K x N."),
]


def random_operands(m: int, n: int, k: int) -> "tuple[np.ndarray, np.ndarray]":
    """Two int8 matrices that are the same in every run."""
    import numpy as np

    from ..runtime.limits import check_fits_host

    check_fits_host(2 * (m * k + k * n) + 8 * m * n, f"a product of shape {m},{n},{k}")
    rng = np.random.default_rng(0)
    return rng.integers(-128, 128, (m, k), np.int8), rng.integers(-128, 128, (k, n), np.int8)
