"""Small TFLite models with random weights, whose scales keep most results from saturating."""

import math
from typing import NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

#: The typical size of an activation and of a weight, in steps.
SPREAD = 60


class Handle(NamedTuple):
    index: int
    shape: tuple
    dtype: str
    scale: float | None
    zero: int


def litert(data, inputs):
    """The outputs by name, from the reference kernels."""
    return litert_runs(data, [inputs])[0]


def litert_runs(data, runs):
    """The same for several runs of one interpreter, which keeps its state."""
    it = Interpreter(model_content=data, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    it.allocate_tensors()
    outputs = []
    for inputs in runs:
        for port in it.get_input_details():
            it.set_tensor(port["index"], inputs[port["name"]])
        it.invoke()
        outputs.append({p["name"]: it.get_tensor(p["index"]) for p in it.get_output_details()})
    return outputs


class Builder:
    def __init__(self, rng, dtype="int8", dynamic_range=False):
        self.rng, self.dtype, self.dynamic_range = rng, dtype, dynamic_range
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs = 3, []
        self.subgraph()
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.samples = {}

    def subgraph(self):
        """Go on in a new subgraph, and give its number."""
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []
        self.graph.outputs = []
        self.model.subgraphs.append(self.graph)
        return len(self.model.subgraphs) - 1

    def tensor(self, shape, scale=None, zero=None, dtype=None, values=None, axis=0):
        dtype = dtype or self.dtype
        stored = schema.TensorT()
        stored.name, stored.shape = f"t{len(self.graph.tensors)}", list(shape)
        stored.type = getattr(schema.TensorType, dtype.upper())
        if scale is not None and dtype != "float32":
            if zero is None and dtype == "int16":
                zero = 0
            elif zero is None:
                zero = int(self.rng.integers(-25, 25)) + 128 * (dtype == "uint8")
            stored.quantization = quantization = schema.QuantizationParametersT()
            quantization.scale = np.atleast_1d(scale).astype(np.float32).tolist()
            quantization.zeroPoint = [zero] * len(quantization.scale)
            quantization.quantizedDimension = axis
        if values is not None:
            stored.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(np.asarray(values, dtype).tobytes(), "u1")
        self.graph.tensors.append(stored)
        return Handle(len(self.graph.tensors) - 1, tuple(shape), dtype, scale, zero)

    def random(self, shape, dtype=None):
        dtype = dtype or self.dtype
        if dtype == "float32":
            return self.rng.normal(0, 3, shape).astype(dtype)
        return self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)

    def input(self, shape, scale=None, zero=None, dtype=None, sample=None):
        if scale is None and dtype != "float32":
            scale = self.rng.uniform(0.02, 0.08) / (256 if self.dtype == "int16" else 1)
        x = self.tensor(shape, scale, zero, dtype)
        self.graph.inputs.append(x.index)
        sample = self.random(shape, x.dtype) if sample is None else sample
        self.samples[f"t{x.index}"] = np.asarray(sample).astype(x.dtype).reshape(shape)
        return x

    def constant(self, shape):
        return self.tensor(shape, self.rng.uniform(0.02, 0.08), values=self.random(shape))

    def integers(self, values):
        return self.tensor(np.shape(values), dtype="int32", values=values)

    def like(self, x, shape):
        return self.tensor(shape, x.scale, x.zero, x.dtype)

    def operator(self, op, inputs, output, table=None, *, activation=None, **options):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, op)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs = [-1 if x is None else x.index for x in inputs]
        operator.outputs = [y.index for y in (output if isinstance(output, list) else [output])]
        if activation:
            options["fusedActivationFunction"] = getattr(schema.ActivationFunctionType, activation)
        if table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(schema, f"{table}OptionsT")()
            assert options.keys() <= vars(operator.builtinOptions).keys()
            vars(operator.builtinOptions).update(options)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return output

    def finish(self, *outputs):
        self.graph.outputs = [output.index for output in outputs]
        builder = flatbuffers.Builder(1024)
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def _weighted(self, x, shape, axis, output_shape, activation, per_channel=True, bias=True):
        """The inputs and the output of a layer with weights."""
        columns, depth = shape[axis], math.prod(shape) // shape[axis]
        per_channel = per_channel and self.dtype != "uint8"
        scales = self.rng.uniform(0.6, 1.4, columns if per_channel else 1) / SPREAD / depth**0.5
        values = self.random(shape, "uint8" if self.dtype == "uint8" else "int8")
        if self.dtype == "float32" and not self.dynamic_range:
            weights = self.tensor(shape, values=values * scales[0])
        elif self.dtype != "uint8":
            weights = self.tensor(shape, scales, 0, "int8", np.maximum(values, -127), axis)
        else:
            weights = self.tensor(shape, scales, int(self.rng.integers(120, 136)), values=values)
        sums = self.rng.integers(-2000, 2000, columns)
        if self.dtype == "float32":
            biases = self.tensor([columns], values=sums / 2000) if bias else None
            return [x, weights, biases], self.tensor(output_shape)
        wide = self.dtype == "int16"
        kind = bias if isinstance(bias, str) else "int64" if wide else "int32"
        biases = (
            self.tensor([columns], scales * x.scale, 0, kind, sums << 8 * wide) if bias else None
        )
        rectified = activation in ("RELU", "RELU6") and not wide
        zero = np.iinfo(self.dtype).min + 9 if rectified else None
        scale = x.scale * self.rng.uniform(0.9, 1.3)
        return [x, weights, biases], self.tensor(output_shape, scale, zero)

    def _window(self, x, taps, stride, dilation, padding):
        """The output's size, and the options that all windows have."""
        size = [
            -(-(length if padding == "SAME" else length - (t - 1) * d) // s)
            for length, t, s, d in zip(x.shape[1:3], taps, stride, dilation, strict=True)
        ]
        padding = getattr(schema.Padding, padding)
        return size, {"padding": padding, "strideH": stride[0], "strideW": stride[1]}

    def conv(self, x, columns, taps=(3, 3), *, groups=1, depthwise=False, **rest):
        stride, dilation = rest.pop("stride", (1, 1)), rest.pop("dilation", (1, 1))
        size, options = self._window(x, taps, stride, dilation, rest.pop("padding", "SAME"))
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
        options["activation"] = activation = rest.pop("activation", "NONE")
        if depthwise:
            op, table, shape, axis = "DEPTHWISE_CONV_2D", "DepthwiseConv2D", (1, *taps, columns), 3
            options["depthMultiplier"] = columns // x.shape[3]
        else:
            op, table, shape, axis = "CONV_2D", "Conv2D", (columns, *taps, x.shape[3] // groups), 0
        output_shape = (x.shape[0], *size, columns)
        inputs, output = self._weighted(x, shape, axis, output_shape, activation, **rest)
        return self.operator(op, inputs, output, table, **options)

    def transpose_conv(self, x, columns, taps, stride, padding="SAME", activation="NONE", **rest):
        more = [0, 0] if padding == "SAME" else np.maximum(np.subtract(taps, stride), 0)
        shape = (x.shape[0], *(np.multiply(x.shape[1:3], stride) + more).tolist(), columns)
        filter = (columns, *taps, x.shape[3])
        (_, weights, bias), y = self._weighted(x, filter, 0, shape, activation, **rest)
        _, options = self._window(x, taps, stride, (1, 1), padding)
        inputs = [self.integers(shape), weights, x, *[bias] * bool(bias)]
        return self.operator(
            "TRANSPOSE_CONV", inputs, y, "TransposeConv", activation=activation, **options
        )

    def dense(self, x, columns, *, depth=None, keep=False, activation="NONE", **rest):
        depth = depth or x.shape[-1]
        shape = (*(x.shape[:-1] if keep else [math.prod(x.shape) // depth]), columns)
        inputs, output = self._weighted(x, (columns, depth), 0, shape, activation, **rest)
        options = {"activation": activation, "keepNumDims": keep}
        return self.operator("FULLY_CONNECTED", inputs, output, "FullyConnected", **options)

    def pool(self, op, x, taps, stride, padding="VALID", activation="NONE"):
        size, options = self._window(x, taps, stride, (1, 1), padding)
        options |= {"filterHeight": taps[0], "filterWidth": taps[1], "activation": activation}
        output = self.like(x, (x.shape[0], *size, x.shape[3]))
        return self.operator(op, [x], output, "Pool2D", **options)

    def binary(self, op, a, b, activation="NONE", scale=None):
        spread = 90 * (256 if a.dtype == "int16" else 1)
        natural = a.scale * b.scale * spread if op == "MUL" else a.scale + b.scale
        scale = scale or natural * self.rng.uniform(0.6, 1)
        output = self.tensor(np.broadcast_shapes(a.shape, b.shape), scale)
        return self.operator(op, [a, b], output, op.title(), activation=activation)

    def mean(self, x, axes, keep=False, same_scale=False):
        shape = np.empty(x.shape).sum(tuple(set(np.mod(axes, len(x.shape)))), keepdims=keep).shape
        output = self.like(x, shape) if same_scale else self.tensor(shape, x.scale * 0.43)
        return self.operator("MEAN", [x, self.integers(axes)], output, "Reducer", keepDims=keep)

    def pad(self, x, widths):
        output = self.like(x, np.add(x.shape, np.sum(widths, axis=1)).tolist())
        return self.operator("PAD", [x, self.integers(widths)], output)

    def reshape(self, x, shape):
        output = self.like(x, np.empty(x.shape).reshape(shape).shape)
        return self.operator("RESHAPE", [x, self.integers(shape)], output)

    def through_floats(self, x):
        """The same values, by way of the host."""
        floats = self.operator("DEQUANTIZE", [x], self.tensor(x.shape, dtype="float32"))
        return self.operator("QUANTIZE", [floats], self.like(x, x.shape))

    def probabilities(self, x):
        """An output with the scale that SOFTMAX and LOGISTIC must have."""
        return self.tensor(x.shape, 1 / 256, np.iinfo(self.dtype).min)

    def softmax(self, x, beta=1.0):
        return self.operator("SOFTMAX", [x], self.probabilities(x), "Softmax", beta=beta)
