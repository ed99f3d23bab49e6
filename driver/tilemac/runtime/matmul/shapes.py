"""np.matmul's rules for shapes, reduced to two stacks of matrices."""

import math
from dataclasses import dataclass

import numpy as np

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Geometry:
    """A stack of [m, k] matrices times a stack of [k, n] matrices."""

    m: int
    n: int
    k: int
    a_batch: Shape
    b_batch: Shape
    #: The shape that np.matmul gives.
    result: Shape

    @classmethod
    def of(cls, a: Shape, b: Shape) -> "Geometry":
        """The geometry of operands of these shapes, or a ValueError that says why there is none."""
        if not a or not b:
            raise ValueError(
                f"matmul needs operands of one dimension or more, not shapes {a} and {b}; "
                "multiply by a scalar with *"
            )
        m, k = a[-2:] if len(a) > 1 else (1, a[0])
        b_rows, n = b[-2:] if len(b) > 1 else (b[0], 1)
        if k != b_rows:
            raise ValueError(
                f"matmul cannot multiply shapes {a} and {b}: "
                f"the inner dimensions, {k} and {b_rows}, do not match"
            )
        a_batch, b_batch = a[:-2], b[:-2]
        try:
            batch = np.broadcast_shapes(a_batch, b_batch) if b_batch else a_batch
        except ValueError:
            raise ValueError(
                f"matmul cannot multiply shapes {a} and {b}: "
                f"the batch dimensions, {a_batch} and {b_batch}, do not broadcast"
            ) from None
        result = batch + a[-2:-1] + (b[-1:] if len(b) > 1 else ())
        if math.prod(b_batch) == 1:
            # With one right matrix, the left ones form one tall matrix and share its weight loads.
            return cls(math.prod(a_batch) * m, n, k, (), (), result)
        return cls(m, n, k, a_batch, b_batch, result)

    @property
    def a_stack(self) -> Shape:
        """The left operand's shape as one stack."""
        return (math.prod(self.a_batch), self.m, self.k)

    @property
    def b_stack(self) -> Shape:
        """The right operand's shape as one stack."""
        return (math.prod(self.b_batch), self.k, self.n)

    @property
    def c_stack(self) -> Shape:
        """The result's shape as one stack."""
        return (math.prod(np.broadcast_shapes(self.a_batch, self.b_batch)), self.m, self.n)

    def pairing(self) -> tuple[np.ndarray, np.ndarray]:
        """For each matrix of the result, the index of its left matrix and of its right one."""
        a, b = np.broadcast_arrays(
            np.arange(math.prod(self.a_batch)).reshape(self.a_batch),
            np.arange(math.prod(self.b_batch)).reshape(self.b_batch),
        )
        return a.ravel(), b.ravel()


def check_out(out: object, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuse an `out` that cannot take a result of that shape and dtype."""
    if out is None:
        return
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, not the result's {shape}")
    if not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(f"out has dtype {out.dtype}, which cannot hold a {dtype} result")
    if not out.flags.writeable:
        raise ValueError("out is read-only")


def per_column(bias: np.ndarray, n: int) -> np.ndarray:
    """A bias as one value for each of `n` columns."""
    if bias.shape not in ((), (1,), (n,), (1, n)):
        raise ValueError(
            f"bias has shape {bias.shape}; it must hold one value for each of the result's "
            f"columns, so its shape must be ({n},)"
        )
    return np.broadcast_to(bias.reshape(-1), (n,))
