"""A dynamically quantised product, rewritten as the float product of two dequantised operands.

onnxruntime's quantiser writes `Cast(MatMulInteger(a, b, zeros)) * (a's scale * b's scale)`, and
likewise with ConvInteger. The lanes quantise a product's activations themselves, so they need
to see it whole.
"""

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto

from .model import Model
from .ops import Op

_FLOAT_FORMS = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}


def with_float_products(model: Model) -> list[Op]:
    """The model's nodes, with each such Mul replaced. Nodes that only it needed are left out."""
    makers = {name: op for op in model.ops for name in op.outputs}
    return model.needed([part for op in model.ops for part in _rewritten(model, makers, op)])


def _rewritten(model: Model, makers: Mapping[str, Op], op: Op) -> list[Op]:
    def maker(name: str, *types: str) -> Op | None:
        return found if (found := makers.get(name)) and found.type in types else None

    def size(name: str) -> int | None:
        """That of a constant number or vector."""
        value = model.constants.get(name)
        return None if value is None or value.ndim > 1 else value.size

    for sums, scales in (op.inputs, op.inputs[::-1]) if op.type == "Mul" else ():
        cast, both = maker(sums, "Cast"), maker(scales, "Mul")
        product = cast and maker(cast.input(0), *_FLOAT_FORMS)
        if not (cast and product) or cast.get("to") != TensorProto.FLOAT:
            continue
        a, b, a_zero, b_zero = map(product.input, range(4))
        dynamic = maker(a, "DynamicQuantizeLinear")
        if both and dynamic and dynamic.outputs[2:] == (a_zero,):
            a_scale = dynamic.outputs[1]
            others = [name for name in both.inputs if name != a_scale]
            b_scale = others[0] if len(others) == 1 else ""
        elif not a_zero or size(a_zero) == 1:
            # Rows of a quantised embedding have a constant scale, which is folded into b's.
            a_scale, b_scale = model.fresh("unit scale"), scales
            model.constants.setdefault(a_scale, np.ones((), np.float32))
        else:
            continue
        # A vector would scale a convolution's result along its width, and not by its filters.
        if product.type == "ConvInteger" and size(b_scale) != 1:
            continue
        if size(b_scale) and (not b_zero or size(b_zero) == size(b_scale)):
            real = [model.fresh(f"{op.outputs[0]}/{it}") for it in "ab"]
            whole = Op.make(_FLOAT_FORMS[product.type], real, op.outputs[0], product)
            whole.proto.attribute.extend(product.proto.attribute)
            return [
                Op.make("DequantizeLinear", [a, a_scale, a_zero], real[0], product),
                Op.make("DequantizeLinear", [b, b_scale, b_zero], real[1], product, axis=-1),
                whole,
            ]
    return [op]
