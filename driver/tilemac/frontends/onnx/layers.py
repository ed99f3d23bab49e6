"""Finding the layers of a QDQ graph: DequantizeLinear of operands, an operator, QuantizeLinear."""

import collections
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .model import Model
from .ops import Op

#: These take 8-bit tensors as they are, too.
MOVES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Transpose", "Pad", "Concat"}
#: These can use the integers behind their operands even if no QuantizeLinear follows.
_TAKE_SOURCES = {"Conv", "Gemm", "MatMul", "ArgMax", "ArgMin"}


@dataclass(frozen=True, eq=False)
class Layer:
    """One operator, with the nodes that make it a quantised one, if it has them."""

    core: Op
    #: The DequantizeLinear that makes each of the core's inputs, for those that have one.
    sources: Mapping[str, Op] = field(default_factory=dict)
    #: A Relu or a Clip between the core and `quantize`.
    clamp: Op | None = None
    quantize: Op | None = None

    @property
    def name(self) -> str:
        """The name of the file's node."""
        return self.core.name

    @property
    def op(self) -> str:
        """The operator of the file's node."""
        return (self.core.origin or self.core).proto.op_type

    @property
    def tail(self) -> tuple[Op, ...]:
        """The nodes after the core."""
        return tuple(op for op in (self.clamp, self.quantize) if op)

    @property
    def ops(self) -> tuple[Op, ...]:
        """All its nodes, in order. Other layers may share the `sources`."""
        return *self.sources.values(), self.core, *self.tail

    @property
    def outputs(self) -> tuple[str, ...]:
        """The values that other layers see."""
        return self.ops[-1].outputs

    def stored(self, name: str) -> str:
        """The integers behind one of the core's inputs, or else that input."""
        return self.sources[name].inputs[0] if name in self.sources else name


def find_layers(model: Model, ops: Sequence[Op]) -> list[Layer]:
    """Every node is in a layer. Each DequantizeLinear is also one alone, in case it is needed."""
    ops = _splitting_integers(model, ops)
    dequantizers = {op.outputs[0]: op for op in ops if op.type == "DequantizeLinear"}
    readers: dict[str, list[Op | None]] = collections.defaultdict(list)
    for op in ops:
        for name in op.reads:
            readers[name].append(op)
    for port in model.outputs:
        readers[port.name].append(None)

    def sole_reader(op: Op, *types: str) -> Op | None:
        name, *others = op.outputs
        reader = readers[name][0] if len(readers[name]) == 1 and not any(others) else None
        return reader if reader and reader.type in types and reader.inputs[0] == name else None

    # A layer stands at the place of its last node, where all its inputs are ready.
    layers: dict[Op, Layer] = {}
    taken: set[Op] = set()
    for op in ops:
        if op in taken:
            continue
        layer = Layer(op)
        sources = {name: dequantizers[name] for name in op.inputs if name in dequantizers}
        if sources and op.type not in ("QuantizeLinear", "DequantizeLinear"):
            clamp = sole_reader(op, "Relu", "Clip")
            if quantize := sole_reader(clamp or op, "QuantizeLinear"):
                layer = Layer(op, sources, clamp, quantize)
            elif op.type in _TAKE_SOURCES:
                layer = Layer(op, sources)
        elif op.type == "QuantizeLinear" and op.inputs[0] in sources:
            layer = _requantisation(model, op, sources[op.inputs[0]])
        taken.update(layer.tail)
        layers[op if op.type == "QuantizeLinear" else layer.ops[-1]] = layer
    return [layers[op] for op in ops if op in layers]


def _splitting_integers(model: Model, ops: Sequence[Op]) -> list[Op]:
    """A layer has one result, so a quantised Split takes the integers, and each part is a layer."""
    dequantizers = {op.outputs[0]: op for op in ops if op.type == "DequantizeLinear"}
    quantised = {op.inputs[0] for op in ops if op.type == "QuantizeLinear"}
    found = []
    for op in ops:
        source = dequantizers.get(op.input(0)) if op.type == "Split" else None
        zero = model.constants.get(source.input(2)) if source else None
        bytes_ = zero is not None and zero.size == 1 and zero.dtype.name in ("int8", "uint8")
        if not (source and bytes_ and quantised.issuperset(op.outputs)):
            found.append(op)
            continue
        split = copy.deepcopy(op.proto)
        split.input[0], split.name = source.inputs[0], op.name
        split.output[:] = [model.fresh(f"{name}/integers") for name in op.outputs]
        found.append(Op(split))
        for part, name in zip(split.output, op.outputs, strict=True):
            each = copy.deepcopy(source.proto)
            each.input[0], each.output[0], each.name = part, name, ""
            found.append(Op(each))
    return found


def _requantisation(model: Model, quantize: Op, source: Op) -> Layer:
    """A change of scale alone is a layer whose operator does nothing."""
    between = model.fresh(f"{quantize.outputs[0]}/real")
    core = Op.make("Identity", source.outputs, between, quantize)
    last = copy.deepcopy(quantize.proto)
    last.input[0] = between
    return Layer(core, {source.outputs[0]: source}, None, Op(last, quantize))
