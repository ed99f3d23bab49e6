"""PyTorch's products, with their own arguments, computed on the device."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...runtime.conv.conv2d import conv2d
from .operands import Site, array_of, tensor_of

#: Some of its operators have names that start with an underscore and no public alias.
aten = torch.ops.aten


def _product(site: Site, first: int, a: Tensor, b: Tensor, bias: Tensor | None = None) -> Any:
    """a @ b, which are the arguments from `first` on."""
    return site.device.matmul(
        site.operand(first, a),
        site.operand(first + 1, b),
        bias=None if bias is None else array_of(bias),
        precision=site.precision,
    )


def matmul(site: Site, a: Tensor, b: Tensor) -> Tensor:
    """mm, bmm, mv and dot."""
    return tensor_of(_product(site, 0, a, b), a.dtype)


def int_mm(site: Site, a: Tensor, b: Tensor) -> Tensor:
    """int8 operands, and int32 sums."""
    return tensor_of(_product(site, 0, a, b), torch.int32)


def int8_weight_mm(site: Site, x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    """Floats times int8 weights, which have a row and a scale for each output."""
    sums = site.device.matmul(
        array_of(x.float()), site.operand(1, weight.T), precision=site.precision
    )
    return tensor_of(np.asarray(sums) * array_of(scales.float()), x.dtype)


def add_matmul(
    site: Site, added: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1
) -> Tensor:
    """addmm, addmv and baddbmm: beta x added + alpha x (a @ b)."""
    if beta == alpha == 1 and b.ndim > 1 and added.shape == b.shape[-1:]:
        return tensor_of(_product(site, 1, a, b, added), a.dtype)
    return _added(added, tensor_of(_product(site, 1, a, b), a.dtype), beta, alpha)


def add_summed_matmul(
    site: Site, added: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1
) -> Tensor:
    """addbmm, which sums over the batch."""
    products = tensor_of(_product(site, 1, a, b), a.dtype)
    return _added(added, products.sum(0, dtype=a.dtype), beta, alpha)


def _added(added: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    product.mul_(alpha)
    # With a beta of 0, even a NaN counts for nothing.
    return product.add_(added, alpha=beta) if beta else product


def convolution(
    site: Site,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    """In up to three dimensions. Each is taken as three, and each tap in depth is a conv2d."""
    rank = x.ndim - 2
    stride, dilation = _three(stride, rank, 1), _three(dilation, rank, 1)
    taps, padding = _three(weight.shape[2:], rank, 1), _three(padding, rank, 0)
    spans = [(count - 1) * gap for count, gap in zip(taps, dilation, strict=True)]
    volume = np.moveaxis(array_of(x).reshape(*x.shape[:2], *_three(x.shape[2:], rank, 1)), 1, -1)
    if transposed:
        volume = _spread(volume, stride, spans, padding, _three(output_padding, rank, 0))
        stride, padding = [1] * 3, [0] * 3
    volume = np.pad(volume, [(0, 0), (padding[0],) * 2, (0, 0), (0, 0), (0, 0)])
    depth = (volume.shape[1] - spans[0] - 1) // stride[0] + 1

    def one_tap(tap: int) -> np.ndarray:
        arrange = functools.partial(_filter, taps=taps, tap=tap, groups=groups * transposed)
        planes = volume[:, tap * dilation[0] :: stride[0]][:, :depth]
        result = conv2d(
            planes.reshape(len(x) * depth, *planes.shape[2:]),
            site.operand(1, weight, arrange, (tap, groups * transposed)),
            bias=None if bias is None or tap else array_of(bias),
            stride=stride[1:],
            padding=padding[1:],
            dilation=dilation[1:],
            groups=groups,
            precision=site.precision,
            device=site.device,
        )
        return np.asarray(result)

    total = functools.reduce(np.add, map(one_tap, range(taps[0])))
    total = total.reshape(len(x), *(depth, *total.shape[1:3])[-rank:], total.shape[3])
    if site.channels_last:
        return tensor_of(total, x.dtype).movedim(-1, 1)
    return tensor_of(np.moveaxis(total, -1, 1), x.dtype)


def _three(values: Sequence[int], rank: int, filler: int) -> list[int]:
    """A value for depth, height and width. One value may stand for all of the `rank`."""
    return [filler] * (3 - rank) + list(values) * (rank // len(values))


def _filter(weight: np.ndarray, taps: Sequence[int], tap: int, groups: int) -> np.ndarray:
    """One tap in depth, as conv2d takes it. `groups` is 0 unless the convolution is transposed."""
    weight = weight.reshape(*weight.shape[:2], *taps)
    if groups:
        grouped = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
        weight = np.flip(grouped.reshape(-1, *grouped.shape[2:]), (2, 3, 4))
    return weight[:, :, tap].transpose(2, 3, 1, 0)


def _spread(
    volume: np.ndarray,
    stride: Sequence[int],
    spans: Sequence[int],
    padding: Sequence[int],
    extra: Sequence[int],
) -> np.ndarray:
    """The input with zeros between and around its positions, which makes a transposed one plain."""
    for axis, (step, span, cut, more) in enumerate(zip(stride, spans, padding, extra, strict=True)):
        places = np.moveaxis(volume, 1 + axis, 0)
        length = (len(places) - 1) * step + 1
        wide = np.zeros((length + 2 * span + more, *places.shape[1:]), places.dtype)
        wide[span : span + length : step] = places
        volume = np.moveaxis(wide[cut : len(wide) - cut], 0, 1 + axis)
    return volume


PRODUCTS: dict[Any, Callable[..., Tensor]] = {
    **dict.fromkeys((aten.mm, aten.bmm, aten.mv, aten.dot, aten.vdot), matmul),
    **dict.fromkeys((aten.addmm, aten.addmv, aten.baddbmm), add_matmul),
    aten.addbmm: add_summed_matmul,
    aten._int_mm: int_mm,  # noqa: SLF001
    aten._weight_int8pack_mm: int8_weight_mm,  # noqa: SLF001
    aten.convolution: convolution,
}
