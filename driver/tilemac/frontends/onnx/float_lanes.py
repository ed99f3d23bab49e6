"""Which nodes the float lanes take, so that a model needs as few submissions as it can.

They take what follows from a model's activations. Masks and positions follow from integers, and
stay on the host. A node whose inputs the host has is planned for both, and runs wherever its result
is needed: a host operator before the first product then costs no round trip.

At any precision but int8 they only quantise inputs, and dequantise outputs, that lie on the device.
"""

from ...compiler.graph.nodes import Tensor
from ..importer import Target
from .draft import Draft
from .float_ops import LOWERINGS, Call, is_float, is_outer_product
from .ops import Op
from .quantised import BYTES, Unsupported, require


class FloatLanes:
    """Is shown each of a draft's nodes in turn, whether or not it takes it."""

    def __init__(self, draft: Draft, target: Target) -> None:
        self._draft, self.target = draft, target
        self._activations = {
            port.name
            for port in draft.model.inputs
            if port.dtype in BYTES or (is_float(port.dtype) and port.dtype != bool)
        }
        #: The device's values that the host can make without it.
        self._on_both: set[str] = set()
        #: The values that follow from one that the device has given back.
        self._returned: set[str] = set()

    def place(self, op: Op) -> bool:
        """Plan a node, unless it is for a product of the runtime or for the host."""
        draft = self._draft
        if not (self.target.takes_floats or self._is_at_resident_port(op)):
            return False
        is_activation = self.reads_activation(op)
        is_outer = is_outer_product(draft, op)
        if is_outer and not is_activation:
            # Such as rotary angles, which int8 would ruin.
            draft.on_host(Op.make("Mul", op.inputs, op.outputs[0], op))
            return True
        if op.type == "DynamicQuantizeLinear":
            draft.defer(op)
            return True
        is_product = op.holds_product and not is_outer
        if op.type not in LOWERINGS or not (is_activation or is_product):
            return False
        source = self._before_dynamic_quantisation(op)
        try:
            results = self._lowered(op, source)
        except (Unsupported, ValueError):
            # A node that is wrong fails on the host, with onnxruntime's reason.
            return False
        draft.finish_floats(op, results, checked=not source)
        if not is_product and not any(map(self._is_remote, [source] if source else op.reads)):
            self._on_both.update(op.outputs)
        if op.outputs[0] in self._on_both or op.type == "DequantizeLinear":
            draft.defer(op)
        return True

    def note(self, op: Op) -> None:
        """Follow the values through a node, once it has been placed."""
        draft = self._draft
        if op.outputs[0] in draft.constants:
            return
        is_embedding = op.type == "Gather" and len(draft.kind(op.input(0)).shape or ()) == 2
        dtype = draft.kind(op.outputs[0]).dtype
        is_embedding &= dtype is not None and (dtype.kind == "f" or dtype in BYTES)
        is_product = op.holds_product and not is_outer_product(draft, op)
        if is_embedding or is_product or self.reads_activation(op):
            self._activations.update(op.outputs)
        fetches = op.outputs[0] not in draft.held and op.type != "DynamicQuantizeLinear"
        fetches &= is_product or any(map(self._is_remote, op.reads))
        if fetches or self._returned.intersection(op.reads):
            self._returned.update(op.outputs)

    def reads_activation(self, op: Op) -> bool:
        """Whether a node depends on more than integer inputs and constants."""
        return not self._activations.isdisjoint(op.reads)

    def settle_outputs(self) -> None:
        """The device makes an output that both could, unless that takes another submission.

        Dequantising is left to the host, to which a quarter of the bytes then cross.
        """
        for name in (port.name for port in self._draft.model.outputs):
            stays = self.target.resident_outputs and name in self._draft.held
            if stays or (name in self._on_both and name not in self._returned):
                self._draft.undefer(name)

    def _is_at_resident_port(self, op: Op) -> bool:
        if op.type == "QuantizeLinear":
            return op.input(0) in self.target.resident_inputs
        is_output = any(port.name in op.outputs for port in self._draft.model.outputs)
        is_held = op.input(0) in self._draft.held
        return (
            op.type == "DequantizeLinear" and is_output and is_held and self.target.resident_outputs
        )

    def _is_remote(self, name: str) -> bool:
        return name in self._draft.held and name not in self._on_both

    def _before_dynamic_quantisation(self, op: Op) -> str:
        """The floats that this node would restore. The lanes quantise those more finely."""
        maker = self._draft.makers.get(op.input(0)) if op.type == "DequantizeLinear" else None
        undoes = maker and maker.type == "DynamicQuantizeLinear" and maker.outputs == op.inputs
        return maker.input(0) if maker and undoes else ""

    def _lowered(self, op: Op, source: str) -> list[Tensor]:
        call = Call(self._draft, op)
        call.g.label = op.name
        call.shape()
        require(op.type == "QuantizeLinear" or is_float(self._draft.kind(op.outputs[0]).dtype))
        made = call.named(source) if source else LOWERINGS[op.type](call)
        results = [made] if isinstance(made, Tensor) else list(made)
        require(not any(map(self._draft.model.is_read, op.outputs[len(results) :])))
        require(all(x.shape == call.shape(n) for x, n in zip(results, op.outputs, strict=False)))
        return results
