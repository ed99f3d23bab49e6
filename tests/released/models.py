"""The models of the samples, with random weights. Each function gives a file's bytes."""

import numpy as np

from tests.frontends.onnx.graphs import Graph, floats, integers
from tests.frontends.tflite.builder import Builder


def tflite_int8(rng):
    """All on the device, with a residual."""
    build = Builder(rng)
    x = build.conv(build.input((1, 8, 8, 3)), 8, stride=(2, 2), activation="RELU6")
    y = build.conv(x, 8, depthwise=True, dilation=(2, 1))
    x = build.binary("ADD", x, build.conv(y, 8, groups=2))
    x = build.binary("MUL", x, build.constant((8,)))
    return build.finish(build.dense(build.mean(x, [1, 2]), 5))


def tflite_uint8(rng):
    """Two inputs, and an output that is also read."""
    build = Builder(rng, "uint8")
    x = build.conv(build.binary("SUB", *(build.input((1, 6, 6, 4)) for _ in "ab")), 4)
    return build.finish(x, build.pool("MAX_POOL_2D", x, (2, 2), (2, 2)))


def tflite_host(rng):
    """Every kind of node, and host steps before, between and after them."""
    build = Builder(rng)
    image = build.input((1, 6, 6, 3), dtype="float32")
    x = build.operator("QUANTIZE", [image], build.tensor(image.shape, 0.05))
    x = build.conv(build.pad(x, [(0, 0), (0, 1), (1, 0), (0, 0)]), 4, activation="RELU6")
    x = build.binary("MUL", x, build.operator("LOGISTIC", [x], build.probabilities(x)))
    parts = [build.pool(op, x, (3, 3), (3, 3), "SAME") for op in ("MAX_POOL_2D", "AVERAGE_POOL_2D")]
    x = build.operator("CONCATENATION", parts, build.like(x, (1, 3, 3, 8)), "Concatenation", axis=3)
    x = build.operator("TRANSPOSE", [x, build.integers([0, 2, 1, 3])], build.like(x, x.shape))
    mean = build.mean(x, [1, 3])
    x = build.dense(build.softmax(build.dense(build.reshape(x, (1, 72)), 10)), 4)
    real = build.operator("DEQUANTIZE", [x], build.tensor(x.shape, dtype="float32"))
    real = build.operator(
        "RESHAPE", [real, build.integers([4])], build.tensor([4], dtype="float32")
    )
    # No multiplier rounds as a division by 98 does, so the host rescales these sums.
    steps = build.input((3, 1), 1.0, 0)
    weights = build.tensor((5, 1), 1.0, 0, values=np.arange(5) * 30)
    rescaled = build.tensor((3, 5), 98.0, 0)
    build.operator("FULLY_CONNECTED", [steps, weights, None], rescaled, "FullyConnected")
    return build.finish(real, mean, rescaled)


def onnx_int8(rng):
    """The QDQ form, with floats at both ends."""
    graph = Graph()

    def weights(*shape, axis):
        scales = rng.uniform(0.002, 0.004, shape[axis]).astype(np.float32)
        return graph.DequantizeLinear(integers(rng, *shape), scales, axis=axis)

    x = graph.rounded(graph.input(floats(rng, 1, 3, 8, 8)), 0.03)
    x = graph.Conv(x, weights(6, 3, 3, 3, axis=0), floats(rng, 6), pads=[1, 1, 1, 1])
    x = graph.rounded(graph.Relu(x), 0.03, -100)
    x = graph.rounded(graph.Add(x, graph.rounded(graph.Sigmoid(x), 1 / 256, -128)), 0.04, -100)
    x = graph.rounded(graph.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), 0.04, -100)
    x = graph.rounded(graph.Flatten(x), 0.04, -100)
    graph.rounded(graph.Gemm(x, weights(5, 96, axis=0), floats(rng, 5), transB=1), 0.1)
    return graph.model().SerializeToString()


def onnx_float(rng):
    """Float products, reference operators between them, and a size that is left open."""
    graph = Graph()
    x = graph.input(floats(rng, 2, 4, 6, 6), shape=["batch", 4, 6, 6])
    x = graph.Conv(x, floats(rng, 6, 2, 3, 3), floats(rng, 6), group=2, pads=[1, 0, 1, 0])
    x = graph.Flatten(graph.MaxPool(graph.Relu(x), kernel_shape=[2, 2], strides=[2, 2]))
    x = graph.Gemm(x, floats(rng, 7, 36, scale=0.1), floats(rng, 7), transB=1, alpha=0.5)
    x = graph.Gemm(floats(rng, 7, 3), graph.Tanh(x), transA=1, transB=1)
    graph.Softmax(x)
    return graph.model().SerializeToString()


def onnx_dynamic(rng):
    """Operands and zero points that are known only at run time."""
    graph = Graph()
    x, w = (graph.input(integers(rng, *shape)) for shape in [(1, 2, 5, 5), (3, 2, 2, 2)])
    zero = graph.input(integers(rng, 1).reshape(()))
    image = graph.ConvInteger(x, w, zero, np.int8(2), pads=[1, 0, 0, 1], dilations=[2, 1])
    b = graph.input(integers(rng, 5, 4))
    product = graph.MatMulInteger(x, b, zero, np.int8(-3))
    return graph.model(image, product, dtype=np.int32).SerializeToString()


MODELS = {
    f"{make.__name__}.{make.__name__.partition('_')[0]}": make
    for make in (tflite_int8, tflite_uint8, tflite_host, onnx_int8, onnx_float, onnx_dynamic)
}
