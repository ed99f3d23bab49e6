"""Fused operators, spelled out in standard ones once their inputs' shapes are known.

Those of the domain com.microsoft are what onnxruntime's optimiser and quantisers write. Those of
the standard come with their own definitions, as functions.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto, helper

from .draft import Draft
from .ops import Op, attributes, subgraphs
from .quantised import Unsupported

#: The first that has every operator that is written here.
_OPSET = 23
#: What onnxruntime adds to a masked score, unless the node says otherwise.
_MASKED = -10000.0
_UINT4 = helper.tensor_dtype_to_np_dtype(TensorProto.UINT4)

Input = str | np.ndarray


class Expansion:
    """The standard nodes for one operator, as they are made."""

    def __init__(self, draft: Draft, op: Op) -> None:
        self.draft, self.op = draft, op
        self.nodes: list[Op] = []

    def add(self, type: str, *inputs: Input, output: int | None = None, **options: Any) -> str:
        """`output` is the place of the operator's own output that this makes."""
        name = self.op.outputs[output] if output is not None else self.name(len(self.nodes))
        names = [
            x if isinstance(x, str) else self.draft.set_constant(self.name(len(self.nodes), n), x)
            for n, x in enumerate(inputs)
        ]
        node = helper.make_node(type, names, [name], self.op.name, **options)
        self.nodes.append(Op(node, self.op, _OPSET))
        return name

    def plus(self, x: str, *places: int) -> str:
        """x with those of these inputs that the operator has."""
        for name in filter(None, map(self.op.input, places)):
            x = self.add("Add", x, name)
        return x

    def give(self, place: int, value: str) -> None:
        """Make a value one of the operator's outputs, if the model names that."""
        if any(self.op.outputs[place : place + 1]):
            self.add("Identity", value, output=place)

    def shape(self, place: int) -> tuple[int, ...]:
        if (shape := self.draft.kind(self.op.input(place)).shape) is None:
            raise Unsupported(f"the shape of {self.op.input(place)!r} is not known before a run")
        return shape

    def constant(self, place: int) -> np.ndarray:
        if (value := self.draft.constant(self.op.input(place))) is None:
            raise Unsupported(f"its input {self.op.input(place)!r} is not a constant")
        return value

    def number(self, value: Any, like: int = 0) -> np.ndarray:
        """In the type of one of the inputs."""
        return np.asarray(value, self.draft.kind(self.op.input(like)).dtype or np.float32)

    def refuse(self, *options: str, inputs: Sequence[int] = ()) -> None:
        """Raise Unsupported if the node uses any of these."""
        used = [name for name in options if self.op.get(name)]
        used += [f"input {self.op.input(n)!r}" for n in inputs if self.op.input(n)]
        if used:
            raise Unsupported(f"tilemac does not implement its {used[0]}")

    def name(self, *numbers: int) -> str:
        """A new value's."""
        return self.draft.model.fresh(
            "/".join(map(str, (next(filter(None, self.op.outputs)), *numbers)))
        )


def spelled_out(draft: Draft, op: Op) -> list[Op]:
    """The nodes that stand for one of `ops.FUSED`. Raises Unsupported, with the reason."""
    made = Expansion(draft, op)
    made.give(0, _EXPANSIONS[op.proto.op_type](made))
    given = {name for node in made.nodes for name in node.outputs}
    if missing := [name for name in op.outputs if name not in given and draft.model.is_read(name)]:
        raise Unsupported(f"tilemac does not implement its output {missing[0]!r}")
    return made.nodes


def function_body(draft: Draft, op: Op) -> list[Op]:
    """The nodes by which the standard defines an operator, or none."""
    kinds = [draft.kind(name) for name in op.reads]
    version = op.version(op.own(draft.model.opsets))
    if op.proto.domain or not version or any(kind.nbytes is None for kind in kinds):
        return []
    schema = onnx.defs.get_schema(op.type, version)
    versions = *schema.function_opset_versions, *schema.context_dependent_function_opset_versions  # type: ignore[attr-defined]
    if not versions:
        return []
    inputs = [helper.make_value_info(n, it.proto) for n, it in zip(op.reads, kinds, strict=True)]
    outputs = [helper.make_empty_tensor_value_info(name) for name in op.outputs if name]
    model = helper.make_model(
        helper.make_graph([op.proto], op.type, inputs, outputs),
        opset_imports=[helper.make_opsetid("", min(versions))],
    )
    try:
        model = onnx.inliner.inline_selected_functions(
            model, [("", op.type)], inline_schema_functions=True
        )
    except (RuntimeError, onnx.checker.ValidationError):
        return []
    nodes, own = model.graph.node, {"", *op.inputs, *op.outputs}
    if any(node.op_type == op.type or any(subgraphs(node)) for node in nodes):
        return []
    for node in nodes:
        node.name = op.name
        for names in node.input, node.output:
            names[:] = [n if n in own else draft.model.fresh(f"{op.outputs[0]}/{n}") for n in names]
    return [Op(node, op.origin or op, min(versions)) for node in nodes]


def _gelu(made: Expansion) -> str:
    approximate = "tanh" if made.op.proto.op_type == "FastGelu" else "none"
    return made.add("Gelu", made.plus(made.op.input(0), 1), approximate=approximate)


def _quick_gelu(made: Expansion) -> str:
    x, gain = made.op.input(0), made.number(made.op.get("alpha", 1.702))
    return made.add("Mul", x, made.add("Sigmoid", made.add("Mul", x, gain)))


def _norm(made: Expansion, x: str, *places: int, epsilon: float = 1e-12) -> str:
    type = "RMSNormalization" if "Simplified" in made.op.type else "LayerNormalization"
    options: dict[str, Any] = {"epsilon": epsilon} | attributes(made.op.proto, "axis", "epsilon")
    return made.add(type, x, *filter(None, map(made.op.input, places)), **options)


def _skip_norm(made: Expansion) -> str:
    *weights, bias = (2, 3) if "Simplified" in made.op.type else (2, 3, 4)
    total = made.plus(made.op.input(0), bias, 1)
    made.give(3, total)
    return _norm(made, total, *weights)


def _embed_and_norm(made: Expansion) -> str:
    words, segments, word_table, position_table, segment_table = map(made.op.input, range(5))
    positions: Input = made.op.input(8) or np.arange(made.shape(0)[1])
    parts = made.add("Gather", word_table, words), made.add("Gather", position_table, positions)
    total = made.add("Add", *parts)
    if segments:
        total = made.add("Add", total, made.add("Gather", segment_table, segments))
    mask: Input = made.op.input(7) or np.zeros(made.shape(0), np.int32)
    made.give(1, made.add("ReduceSum", mask, np.array([1]), keepdims=0))
    made.give(2, total)
    return _norm(made, total, 5, 6)


def _rotary(made: Expansion) -> str:
    made.refuse("is_packed_batching")
    x, positions, cosines, sines = made.op.inputs
    shape, options = made.shape(0), attributes(made.op.proto, "interleaved", "rotary_embedding_dim")
    if made.shape(1) in ((), (1,)):
        positions = made.add("Add", positions, np.tile(np.arange(shape[-2]), (shape[0], 1)))
    if len(shape) == 3:
        options["num_heads"] = made.op.get("num_heads") or shape[2] // (2 * made.shape(2)[1])
    return made.add("RotaryEmbedding", x, cosines, sines, positions, **options)


def _fused_matmul(made: Expansion) -> str:
    def operand(place: int, letter: str) -> str:
        axes = list(range(len(made.shape(place))))
        if made.op.get(f"transBatch{letter}"):
            axes = [*axes[1:-1], 0, axes[-1]]
        if made.op.get(f"trans{letter}"):
            axes[-2:] = axes[-2:][::-1]
        x = made.op.input(place)
        return x if axes == sorted(axes) else made.add("Transpose", x, perm=axes)

    product, alpha = made.add("MatMul", operand(0, "A"), operand(1, "B")), made.op.get("alpha", 1)
    return product if alpha == 1 else made.add("Mul", product, made.number(alpha))


def _matmul_n_bits(made: Expansion) -> str:
    """Its weights are [N, blocks, bytes], and its scales and zero points [N, blocks]."""
    made.refuse("weight_prepacked", inputs=[4])
    depth, columns, block = (made.op.get(name) for name in ("K", "N", "block_size"))
    bits, blocks = made.op.get("bits", 4), -(-depth // block)

    def unpacked(packed: np.ndarray, rows: int) -> np.ndarray:
        if packed.dtype != np.uint8 or bits not in (2, 4, 8):
            raise Unsupported(f"tilemac does not implement {bits} bits in {packed.dtype}")
        fields = (
            packed.reshape(columns, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8) & 2**bits - 1
        )
        return fields.reshape(columns, -1).T[:rows].astype(_UINT4 if bits < 8 else np.uint8)

    values = unpacked(made.constant(1), depth)
    zeros = np.full((blocks, columns), 2 ** (bits - 1), values.dtype)
    zeros = unpacked(made.constant(3), blocks) if made.op.input(3) else zeros
    scales = made.constant(2).reshape(columns, blocks).T
    weights = made.add("DequantizeLinear", values, scales, zeros, axis=0, block_size=block)
    return made.plus(made.add("MatMul", made.op.input(0), weights), 5)


def _integer_product(made: Expansion, a: Sequence[str], b: Sequence[int], bias: int) -> str:
    """Each operand is its values, its scale and its zero point."""
    left = made.add("DequantizeLinear", *a)
    right = made.add("DequantizeLinear", *map(made.op.input, b), axis=-1)
    return made.plus(made.add("MatMul", left, right), bias)


def _dynamic_matmul(made: Expansion) -> str:
    values = made.add("DynamicQuantizeLinear", made.op.input(0))
    node = made.nodes.pop().proto
    node.output.extend(made.draft.model.fresh(f"{values}/{it}") for it in ("scale", "zero"))
    made.nodes.append(Op(node, made.op, _OPSET))
    return _integer_product(made, node.output, (1, 2, 3), 4)


def _matmul_to_float(made: Expansion) -> str:
    return _integer_product(made, [made.op.input(n) for n in (0, 2, 4)], (1, 3, 5), 6)


def _attention(made: Expansion) -> str:
    """Attention and QAttention, which make their queries, keys and values in one product."""
    op = made.op
    made.refuse("do_rotary", "past_present_share_buffer")
    if op.proto.op_type == "QAttention":
        packed = _integer_product(made, [op.input(n) for n in (0, 3, 6)], (1, 4, 7), 2)
        mask, past, bias = 5, op.input(8), ""
    else:
        packed = made.plus(made.add("MatMul", *op.inputs[:2]), 2)
        mask, past, bias = 3, op.input(4), op.input(5)
    sizes = op.get("qkv_hidden_sizes") or [made.shape(1)[1] // 3] * 3
    ends = np.cumsum([0, *sizes])[:, None]
    q, k, v = (
        _by_head(made, made.add("Slice", packed, ends[n], ends[n + 1], np.array([2])))
        for n in range(3)
    )
    length = made.shape(0)[1]
    if past:
        length += made.shape(op.inputs.index(past))[3]
        k, v = (
            made.add("Concat", made.add("Gather", past, np.array(n)), new, axis=2)
            for n, new in enumerate((k, v))
        )
    if any(op.outputs[1:]):
        stacked = (made.add("Unsqueeze", it, np.array([0])) for it in (k, v))
        made.add("Concat", *stacked, axis=0, output=1)
    return _attend(made, (q, k, v), sizes[0], length, mask, bias)


def _multi_head_attention(made: Expansion) -> str:
    op = made.op
    made.refuse(inputs=[8, 9])
    if not op.input(2) or len(made.shape(0)) != 3:
        raise Unsupported("tilemac does not implement its packed inputs")
    width, parts = made.shape(0)[2], []
    for n, x in enumerate(op.inputs[:3]):
        if len(made.shape(n)) == 3 and op.input(3):
            start, end = np.array([[n * width], [n * width + made.shape(n)[2]]])
            x = made.add("Add", x, made.add("Slice", op.input(3), start, end))
        x = _by_head(made, x) if len(made.shape(n)) == 3 else x
        if n:
            x = made.add("Concat", op.input(5 + n), x, axis=2) if op.input(5 + n) else x
            made.give(n, x)
        parts.append(x)
    length = made.shape(1)[-2] + (made.shape(6)[2] if op.input(6) else 0)
    return _attend(made, parts, width, length, 4, op.input(5))


def _by_head(made: Expansion, x: str) -> str:
    heads = made.add("Reshape", x, np.array([0, 0, made.op.get("num_heads"), -1]))
    return made.add("Transpose", heads, perm=[0, 2, 1, 3])


def _attend(
    made: Expansion, parts: Sequence[str], width: int, length: int, mask: int, bias: str
) -> str:
    """Queries of this `width` over `length` keys. `mask` is the place of that input."""
    op, (q, k, v), (batch, tokens, _) = made.op, parts, made.shape(0)
    like = 2 if op.proto.op_type == "QAttention" else 0
    scale = op.get("scale") or 1 / math.sqrt(width // op.get("num_heads"))
    scores = made.add("MatMul", q, made.add("Transpose", k, perm=[0, 1, 3, 2]))
    scores = made.add("Mul", scores, made.number(scale, like))
    scores = made.add("Add", scores, bias) if bias else scores
    zero, masked = (made.number(it, like) for it in (0, op.get("mask_filter_value", _MASKED)))
    if op.input(mask):
        shape, keys = made.shape(mask), np.arange(length, dtype=np.int32)
        if shape == (batch,):
            lengths = made.add("Reshape", op.input(mask), np.array([-1, 1, 1, 1]))
            seen = made.add("Less", keys, lengths)
        elif len(shape) in (2, 3):
            rows = made.add("Reshape", op.input(mask), np.array([shape[0], 1, -1, shape[-1]]))
            seen = made.add("Greater", rows, np.array(0, np.int32))
        else:
            raise Unsupported(f"tilemac does not implement its mask of shape {shape}")
        scores = made.add("Add", scores, made.add("Where", seen, zero, masked))
    if op.get("unidirectional"):
        seen_so_far = np.tri(tokens, length, length - tokens, bool)
        scores = made.add("Add", scores, np.where(seen_so_far, zero, made.number(-np.inf, like)))
    heads = made.add("MatMul", made.add("Softmax", scores), v)
    return made.add(
        "Reshape", made.add("Transpose", heads, perm=[0, 2, 1, 3]), np.array([0, 0, -1])
    )


_EXPANSIONS: dict[str, Callable[[Expansion], str]] = {
    **dict.fromkeys(["Gelu", "BiasGelu", "FastGelu"], _gelu),
    **dict.fromkeys(["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"], _skip_norm),
    **dict.fromkeys(
        ["LayerNormalization", "SimplifiedLayerNormalization"],
        lambda made: _norm(made, made.op.input(0), 1, 2, epsilon=1e-5),
    ),
    **dict.fromkeys(["Attention", "QAttention"], _attention),
    "MultiHeadAttention": _multi_head_attention,
    "QuickGelu": _quick_gelu,
    "EmbedLayerNormalization": _embed_and_norm,
    "RotaryEmbedding": _rotary,
    "FusedMatMul": _fused_matmul,
    "MatMulNBits": _matmul_n_bits,
    "DynamicQuantizeMatMul": _dynamic_matmul,
    "MatMulIntegerToFloat": _matmul_to_float,
}
