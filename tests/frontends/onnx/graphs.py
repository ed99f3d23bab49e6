"""Small ONNX models, and onnxruntime as their oracle."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import tilemac as tm


class Graph:
    """Nodes are added by calling their operator: graph.Relu(x). An array becomes a constant."""

    def __init__(self, opset=19):
        self.opset = opset
        self.nodes, self.constants, self.inputs, self.feeds = [], [], [], {}

    def input(self, values, shape=None):
        name = f"x{len(self.inputs)}"
        code = helper.np_dtype_to_tensor_dtype(values.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, code, shape or values.shape))
        self.feeds[name] = values
        return name

    def constant(self, values):
        self.constants.append(
            numpy_helper.from_array(np.asarray(values), f"c{len(self.constants)}")
        )
        return self.constants[-1].name

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            name = f"{op}_{len(self.nodes)}"
            made = [name, *(f"{name}_{n}" for n in range(1, outputs))]
            self.nodes.append(helper.make_node(op, names, made, name, **attributes))
            return made if made[1:] else name

        return add

    def real(self, integers, scale=0.05, zero=3):
        """A new 8-bit input, dequantised."""
        steps = np.float32(scale), integers.dtype.type(zero)
        return self.DequantizeLinear(self.input(integers), *steps)

    def rounded(self, x, scale=0.05, zero=3, dtype=np.int8):
        """QuantizeLinear and then DequantizeLinear."""
        steps = np.float32(scale), dtype(zero)
        return self.DequantizeLinear(self.QuantizeLinear(x, *steps), *steps)

    def model(self, *outputs, dtype=np.float32):
        """By default the output is the last node's."""
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        names = outputs or self.nodes[-1].output
        values = [helper.make_tensor_value_info(name, code, None) for name in names]
        graph = helper.make_graph(self.nodes, "test", self.inputs, values, self.constants)
        opsets = {node.domain: 1 for node in self.nodes} | {"": self.opset}
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)


def integers(rng, *shape, dtype=np.int8):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def floats(rng, *shape, scale=1.0):
    return rng.normal(scale=scale, size=shape).astype(np.float32)


def unsigned_weights(model):
    """The same model with uint8 weights, whose products onnxruntime sums exactly on any CPU."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    places = {"MatMulInteger": (1, 3)} | dict.fromkeys(
        ["QLinearConv", "QLinearMatMul", "QGemm"], (3, 5)
    )
    for node in model.graph.node:
        at = places.get(node.op_type, ())
        tensors = [constants.get(node.input[n]) for n in at if n < len(node.input)]
        if len(tensors) == 2 and all(it and it.data_type == it.INT8 for it in tensors):
            for n, tensor in zip(at, tensors, strict=True):
                node.input[n] = f"{node.output[0]}/unsigned {n}"
                shifted = np.uint8(numpy_helper.to_array(tensor).astype(int) + 128)
                model.graph.initializer.append(numpy_helper.from_array(shifted, node.input[n]))
    return model


def expected(model, feeds):
    """onnxruntime's outputs, by name."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(unsigned_weights(model).SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def load(model, folder, device, **options):
    onnx.save(model, folder / "model.onnx")
    return tm.load_model(folder / "model.onnx", device=device, **options)


def operators(network, where):
    return [node.op for node in network.placement if node.where == where]


def assert_agrees(network, model, feeds, step=0.0):
    """Each output is as onnxruntime's, but for a few values that are `step` away."""
    outputs = network.run(feeds)
    for name, theirs in expected(model, feeds).items():
        ours = outputs[name]
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        noise = 1e-5 * np.abs(theirs).max(initial=0) if theirs.dtype.kind == "f" else 0
        gaps = np.abs(ours.astype(np.float64) - theirs)
        assert gaps.max(initial=0) <= step + noise
        assert np.count_nonzero(gaps > noise) <= 1 + gaps.size // 20
        # A result that is clamped all over would agree whatever the device had computed.
        assert theirs.size < 8 or len(np.unique(theirs)) > 2
