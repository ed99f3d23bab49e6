"""The operands of a product that is given only by its shape."""

import numpy as np

from ..runtime.limits import check_fits_host


def random_operands(m: int, n: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Random int8 matrices of m x k and k x n, the same on every call."""
    check_fits_host(2 * (m * k + k * n) + 8 * m * n, f"a product of shape {m},{n},{k}")
    rng = np.random.default_rng(0)
    return rng.integers(-128, 128, (m, k), np.int8), rng.integers(-128, 128, (k, n), np.int8)
