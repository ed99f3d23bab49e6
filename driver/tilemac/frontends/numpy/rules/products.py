"""Products. Each comes down to `matmul`, and so has its dtype: that of int8 operands is int32."""

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ....runtime.dtypes import product_dtype
from ....runtime.matmul.shapes import Geometry
from ..trace import refusal
from ..tracer import Tracer, implements, step, stub, traced

#: An operand, and a label for each of its axes.
Term = tuple[Any, list[Any]]


@implements(np.matmul, np.linalg.matmul)
def _matmul(a: Any, b: Any) -> Tracer:
    a, b = traced(a, b)
    geometry = Geometry.of(a.shape, b.shape)
    dtype = product_dtype(a.dtype, b.dtype, geometry.k, None)
    return step("matmul", [a, b], geometry.result, dtype)


@implements(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    a, b = traced(a, b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    if [a.shape[at] for at in left] != [b.shape[at] for at in right]:
        raise ValueError(f"shapes {a.shape} and {b.shape} differ on the axes {left} and {right}")
    pairs = dict(zip(right, left, strict=True))
    labels = [pairs.get(at, a.ndim + at) for at in range(b.ndim)]
    kept = [label for label in (*range(a.ndim), *labels) if label not in left]
    return _contract((a, list(range(a.ndim))), (b, labels), kept)[0]


@implements(np.dot)
def _dot(a: Any, b: Any) -> Tracer:
    a, b = traced(a, b)
    return _tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


@implements(np.inner)
def _inner(a: Any, b: Any) -> Tracer:
    a, b = traced(a, b)
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.outer)
def _outer(a: Any, b: Any) -> Tracer:
    a, b = traced(a, b)
    return _tensordot(a.ravel(), b.ravel(), 0)


@implements(np.vecdot)
def _vecdot(a: Any, b: Any) -> Tracer:
    return _einsum("...i,...i->...", a, b)


@implements(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Tracer:
    """Operands are contracted in pairs, in the order that NumPy finds cheapest."""
    if not isinstance(subscripts, str):
        raise refusal("tm.compile traces np.einsum only with its subscripts as a string")
    arrays = traced(*operands)
    (_, *order), _ = np.einsum_path(subscripts, *map(stub, arrays), optimize=("greedy", 1 << 62))
    written, arrow, result = subscripts.replace(" ", "").partition("->")
    labels = [_labels(text, it.ndim) for text, it in zip(written.split(","), arrays, strict=True)]
    if not arrow:
        result = "..." + "".join(
            it for it in sorted(string.ascii_letters) if written.count(it) == 1
        )
    broadcast = max(sum(isinstance(label, int) for label in own) for own in labels)
    wanted = _labels(result, len(result.replace("...", "")) + broadcast)

    terms = list(map(_on_diagonals, zip(arrays, labels, strict=True)))
    for chosen in order:
        term, *others = [terms.pop(at) for at in sorted(chosen, reverse=True)]
        while others:
            other = others.pop()
            later = [label for _, own in (*terms, *others) for label in own]
            # Weights are quantised once, and by column, if they are on the right.
            constant = other[0].value.name in other[0].__tilemac_trace__.constants
            term = _contract(*((term, other) if constant else (other, term)), wanted + later)
        terms.append(term)
    return _arranged(_summed(terms[0], wanted), [[label] for label in wanted])


def _labels(text: str, ndim: int) -> list[Any]:
    """A letter for each axis, or for those of an ellipsis their places from its end."""
    before, dots, after = text.partition("...")
    return [*before, *range(len(before + after) - ndim if dots else 0, 0), *after]


def _on_diagonals(term: Term) -> Term:
    x, labels = term
    for label in dict.fromkeys(labels):
        while len(places := [at for at, it in enumerate(labels) if it == label]) > 1:
            x = x.diagonal(0, *places[:2])
            labels = [it for at, it in enumerate(labels) if at not in places[:2]] + [label]
    return x, labels


def _summed(term: Term, kept: Sequence[Any]) -> Term:
    x, labels = term
    if axes := tuple(at for at, label in enumerate(labels) if label not in kept):
        x = x.sum(axes)
    return x, [label for label in labels if label in kept]


def _arranged(term: Term, groups: Sequence[Sequence[Any]]) -> Any:
    """With one axis for each group of labels."""
    x, labels = term
    sizes = dict(zip(labels, x.shape, strict=True))
    order = [labels.index(label) for group in groups for label in group]
    return x.transpose(order).reshape([math.prod(map(sizes.__getitem__, it)) for it in groups])


def _contract(a: Term, b: Term, kept: Sequence[Any]) -> Term:
    """The product, summed over each label that is not `kept`."""
    a_sizes, b_sizes = (dict(zip(labels, x.shape, strict=True)) for x, labels in (a, b))
    # An axis of size 1 broadcasts, so the other operand's is summed by itself.
    inner = [it for it in a_sizes if it not in kept and a_sizes[it] == b_sizes.get(it)]
    a, b = _summed(a, [*kept, *inner]), _summed(b, [*kept, *inner])
    batch = [[label] for label in a[1] if label in b[1] and label not in inner]
    rows, columns = [it for it in a[1] if it not in b[1]], [it for it in b[1] if it not in a[1]]
    left, right = _arranged(a, [*batch, rows, inner]), _arranged(b, [*batch, inner, columns])
    floats = left.dtype.kind == right.dtype.kind == "f"
    result = left * right if floats and not inner else _matmul(left, right)
    shape = *result.shape[:-2], *map(a_sizes.__getitem__, rows), *map(b_sizes.__getitem__, columns)
    return result.reshape(shape), [label for [label] in batch] + rows + columns
