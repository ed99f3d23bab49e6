"""Products that the graph IR cannot hold: floats, and operands or scales known only at run time.

The device still does every multiply-accumulate, by the runtime's matmul or convolution.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..plan import Convolution, ProductStep
from .draft import Draft
from .geometry import WINDOW_ATTRIBUTES, axes_of, planar
from .layers import Layer
from .ops import attributes
from .quantised import Unsupported, is_integer


class _Operand(NamedTuple):
    """Names of values. Those of a scale and a zero point are empty if there is none."""

    values: str
    scale: str = ""
    zero: str = ""


def product(draft: Draft, layer: Layer) -> None:
    """Any of the operators in `ops.PRODUCTS`."""
    steps = _Steps(draft, layer)
    if layer.core.type.startswith("Conv"):
        steps.convolution()
    else:
        steps.matmul()
    for op in layer.tail:
        draft.on_host(op)


class _Steps:
    """The steps of one product."""

    def __init__(self, draft: Draft, layer: Layer) -> None:
        self.draft, self.layer, self.core = draft, layer, layer.core
        self.output = self.core.outputs[0]
        self.a, self.b = map(_Operand, self.core.inputs[:2])
        self.bias = self.core.input(2) if self.core.get("beta", 1.0) else ""
        names = (self.output, *self.core.inputs[:2])
        dtypes = (draft.kind(name).dtype for name in names)
        self.dtype = next((dtype for dtype in dtypes if dtype is not None), None)
        if self.core.type.endswith("Integer"):
            self.a, self.b = (
                _Operand(self.core.input(n), "", self.core.input(n + 2)) for n in (0, 1)
            )
            self.bias, self.dtype = "", np.dtype(np.int32)
        elif self._scales_factor_out(0) and self._scales_factor_out(1):
            sources = (layer.sources[name] for name in self.core.inputs[:2])
            self.a, self.b = (_Operand(*op.inputs) for op in sources)
            if layer.quantize or self.dtype is None:
                self.dtype = np.dtype(np.float32)
        self.a, self.b = map(self._without_idle_zero, (self.a, self.b))

    def _scales_factor_out(self, place: int) -> bool:
        """Whether an operand is integers, with one scale for all the terms of each sum."""
        op = self.layer.sources.get(self.core.input(place))
        if op is None or op.get("block_size"):
            return False
        (dtype, shape), scales = self.draft.kind(op.input(0)), self.draft.kind(op.input(1)).shape
        if dtype is None or dtype.kind not in "iu":
            return False
        if scales in ((), (1,)) or self.layer.op == "QLinearMatMul":
            return True
        other = self.draft.kind(self.core.input(1 - place)).shape
        if shape is None or other is None or min(len(shape), len(other)) < 2:
            return False
        axis = op.get("axis", 1) % len(shape)
        if self.core.type == "Conv":
            return place == 1 and axis == 0
        is_transposed = bool(self.core.get(("transA", "transB")[place]))
        return axis == len(shape) - 2 + (place ^ is_transposed)

    def _without_idle_zero(self, operand: _Operand) -> _Operand:
        zero = self.draft.constant(operand.zero)
        return operand._replace(zero="") if zero is not None and not zero.any() else operand

    def matmul(self) -> None:
        a, b = self.a.values, self.b.values
        if self.core.get("transA"):
            a = self._glue("SwapAxes", [a], "a")
        if self.core.get("transB"):
            b = self._glue("SwapAxes", [b], "b")
        if self.a.zero or self.b.zero:
            b_sums = self._glue("ColumnSums", [b, self.b.zero], "b_sums")
            inputs = [self._multiply(a, b, self._name("sums")), self.a.zero, b_sums, self.b.zero, a]
            self._finish(self._glue("MatMulZeroPoints", inputs, "exact"), self.output)
        elif self._is_finished_by_the_product():
            self._multiply(a, b, self.output)
        else:
            self._finish(self._multiply(a, b, self._name("sums")), self.output)

    def convolution(self) -> None:
        options = attributes(self.core.proto, *WINDOW_ATTRIBUTES)
        groups = options.pop("group", 1)
        if (shape := self.draft.kind(self.b.values).shape) is not None:
            options["kernel_shape"] = shape[2:]
        if not options.get("kernel_shape"):
            raise Unsupported
        # The device pads with 0, by amounts that are fixed now. Anything else is the host's.
        pad = bool(self.a.zero) or options.get("auto_pad", "").startswith("SAME")
        window, padding = planar(axes_of(options, options["kernel_shape"]))
        geometry = Convolution(
            window.stride, ((0, 0), (0, 0)) if pad else padding, window.dilation, groups
        )
        x = self._glue("ToImage", [self.a.values, self.a.zero], "x", pad=pad, **options)
        w = self._glue("ToFilters", [self.b.values], "w")
        y = self._multiply(x, w, self._name("sums"), geometry)
        if self.a.zero or self.b.zero:
            x_sums = ""
            if self.b.zero:
                ones = self._glue("Ones", [w], "ones", groups=groups)
                x_sums = self._multiply(x, ones, self._name("x_sums"), geometry)
            w_sums = self._glue("FilterSums", [w, self.b.zero], "w_sums")
            y = self._glue("ConvZeroPoints", [y, self.a.zero, w_sums, self.b.zero, x_sums], "exact")
        if not self._is_finished_by_the_product():
            y = self._finish(y, self._name("y"))
        self.draft.glue("FromImage", [y, self.a.values], self.output, **options)

    def _is_finished_by_the_product(self) -> bool:
        return not (
            self.a.scale
            or is_integer(self.dtype)
            or self.core.get("alpha", 1.0) != 1
            or (self.bias and not self._product_adds_bias())
        )

    def _product_adds_bias(self) -> bool:
        core = self.core
        if not self.bias or self.a.scale or is_integer(self.dtype):
            return False
        shape, columns = self.draft.kind(self.bias).shape, self.draft.kind(self.b.values).shape
        return core.type == "Conv" or (
            core.get("alpha", 1.0) == core.get("beta", 1.0) == 1
            and columns is not None
            and shape == (columns[0 if core.get("transB") else -1],)
        )

    def _multiply(self, a: str, b: str, output: str, geometry: Convolution | None = None) -> str:
        inputs = (a, b, self.bias) if self._product_adds_bias() else (a, b)
        name = self.layer.name + ("/x_sums" if output == self._name("x_sums") else "")
        self.draft.add(
            ProductStep(
                name=name, op=self.layer.op, inputs=inputs, outputs=(output,), convolution=geometry
            )
        )
        return output

    def _finish(self, sums: str, output: str) -> str:
        """Scale the sums, add the bias and give them the result's dtype."""
        dtype = (self.dtype or np.dtype(np.float32)).name
        factors = attributes(self.core.proto, "alpha", "beta")
        if not self.a.scale and not self.bias and not factors:
            return self.draft.glue("Cast", [sums], output, dtype=dtype)
        inputs = [sums, self.a.scale, self.b.scale, self.bias]
        return self.draft.glue("Rescale", inputs, output, dtype=dtype, **factors)

    def _glue(self, op: str, inputs: Sequence[str], purpose: str, **options: Any) -> str:
        return self.draft.glue(op, inputs, self._name(purpose), **options)

    def _name(self, purpose: str) -> str:
        return self.draft.model.fresh(f"{self.output}/{purpose}")
