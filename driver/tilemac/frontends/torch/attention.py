"""PyTorch's fused kernels for transformers, written out so that their products can be seen."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

#: Some of its operators have names that start with an underscore and no public alias.
aten = torch.ops.aten

#: The `mask_type` of a mask with one row for each sequence. The others broadcast as they are.
_BY_SEQUENCE = 1


def _scaled_dot_product(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """The result in the query's layout, as the kernel gives it, and what its gradient needs.

    PyTorch picks that kernel only where there is no dropout.
    """
    wide = torch.promote_types(query.dtype, torch.float32)
    k, v = (x.to(wide).repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = query.to(wide) @ k.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if attn_mask is not None:
        scores = scores + attn_mask
    if is_causal:
        future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        scores = scores.masked_fill(future, -torch.inf)
    # A row that is all masked gives zeros.
    result = aten._safe_softmax(scores, -1) @ v  # noqa: SLF001
    totals = scores.logsumexp(-1).nan_to_num(torch.nan, torch.inf, 0.0)
    return aten.copy(torch.empty_like(query), result), totals.mT.contiguous().mT


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    q, k, v = (
        functional.linear(*operands).unflatten(-1, (heads, -1)).transpose(1, 2)
        for operands in zip(
            (query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True
        )
    )
    scores = (q / (width // heads) ** 0.5) @ k.mT
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == _BY_SEQUENCE else mask
        scores = scores.masked_fill(hidden.bool(), -torch.inf)
    shares = scores.softmax(-1)
    result = functional.linear((shares @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, shares.mean(1) if average_weights else shares


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    qkv_weight, qkv_bias, out_weight, out_bias, gelu, norm_first, eps = rest[:7]
    attention = qkv_weight, qkv_bias, out_weight, out_bias
    norms, widen, narrow = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15]
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(y: Tensor) -> Tensor:
        return _attention(y, y, y, width, heads, *attention, mask, False, False, mask_type)[0]

    def feed_forward(y: Tensor) -> Tensor:
        activation = functional.gelu if gelu else functional.relu
        return functional.linear(activation(functional.linear(y, *widen)), *narrow)

    for block, (weight, bias) in zip((attend, feed_forward), norms, strict=True):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), weight, bias, eps))
        else:
            x = functional.layer_norm(x + block(x), (width,), weight, bias, eps)
    return x


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten._scaled_dot_product_flash_attention_for_cpu.default: _scaled_dot_product,  # noqa: SLF001
    aten._native_multi_head_attention.default: _attention,  # noqa: SLF001
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,  # noqa: SLF001
}
