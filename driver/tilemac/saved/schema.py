"""The schema of a saved program: the stored name of every kind of value, and of each field.

Stored names never change, so the Python names beside them can.

    to store a new class     give it a line
    to rename a field        write it as `stored=python`
    to add a field           put it in `added`, with the JSON value that means "as before"

An enum is stored by its value, and a host step's attributes by the names that its kernel takes.
"""

from typing import Any

from tilemac_spec.config import Config
from tilemac_spec.custom import UnitSpec
from tilemac_spec.floats import Reduction
from tilemac_spec.vector import Combine, Rounding

from ..compiler.executable import Executable, Role, Slot
from ..compiler.graph import float_nodes, nodes
from ..compiler.tile.ir import Type
from ..compiler.tile.windows import Window
from ..compiler.vector.arithmetic import Arithmetic
from ..frontends import plan
from ..frontends.importer import Port
from .contents import ModelBuild, SavedKernel, SavedModel


class Record:
    """How a dataclass or a NamedTuple is stored. Every field is written."""

    def __init__(self, cls: type, fields: str, added: dict[str, Any] | None = None) -> None:
        self.cls = cls
        names = (field.partition("=") for field in (*fields.split(), *(added or ())))
        #: From each stored name to the attribute's.
        self.attributes = {stored: python or stored for stored, _, python in names}
        #: What a file that is older than a field reads as.
        self.added = {field.partition("=")[0]: value for field, value in (added or {}).items()}


_NODE = "name inputs output"

ENUMS = {
    "type": Type,
    "role": Role,
    "rounding": Rounding,
    "combine": Combine,
    "step": float_nodes.Step,
    "reduction": Reduction,
}

RECORDS = {
    "kernel": Record(SavedKernel, "slots variants builds"),
    "model": Record(SavedModel, "inputs outputs plan builds"),
    "port": Record(Port, "name shape dtype", added={"scale": None, "zero_point": None}),
    # Commands.
    "model_build": Record(ModelBuild, "config graphs"),
    "executable": Record(Executable, "commands macs config slots constants"),
    "slot": Record(Slot, "name role index shape type offset"),
    "config": Record(
        Config,
        "rows cols bus_bits activation_kib weight_kib parameter_kib accumulator_rows contexts "
        "lanes bf16 int4 sparse units",
        added={"float_lanes": False, "transpose": False, "depthwise": False}
        | {"memory_bits": 0, "memory_latency": 0},
    ),
    "unit": Record(
        UnitSpec, "name inputs input_bits input_signed outputs output_bits output_signed hash"
    ),
    # A model's steps.
    "plan": Record(plan.Plan, "steps constants", added={"states": {"dict": []}}),
    "device_step": Record(plan.DeviceStep, "name op nodes", added={"widened": []}),
    "product_step": Record(plan.ProductStep, "name op inputs outputs convolution"),
    "host_step": Record(plan.HostStep, "name op framework inputs outputs attributes"),
    "convolution": Record(plan.Convolution, "stride padding dilation groups"),
    # The graph IR.
    "tensor": Record(nodes.Tensor, "name shape type values"),
    "conv": Record(
        nodes.Conv,
        f"{_NODE} weights input_zero window padding groups bias multipliers shifts arithmetic",
    ),
    "elementwise": Record(nodes.Elementwise, f"{_NODE} arithmetic table"),
    "pool": Record(nodes.Pool, f"{_NODE} window padding arithmetic by_count"),
    "softmax": Record(nodes.Softmax, f"{_NODE} exponentials"),
    "reshape": Record(nodes.Reshape, _NODE),
    "transpose": Record(nodes.Transpose, f"{_NODE} axes"),
    "pad": Record(nodes.Pad, f"{_NODE} widths value"),
    "concat": Record(nodes.Concat, f"{_NODE} axis"),
    "slice": Record(nodes.Slice, f"{_NODE} ranges"),
    "update": Record(nodes.Update, f"{_NODE} start", added={"moving_axis": None}),
    "broadcast": Record(nodes.Broadcast, _NODE),
    "float_step": Record(float_nodes.FloatStep, f"{_NODE} step"),
    "reduce": Record(float_nodes.Reduce, f"{_NODE} reduction"),
    "scaled_matmul": Record(
        float_nodes.ScaledMatMul, f"{_NODE} group a_zero b_zero b_bits correction"
    ),
    "matmul": Record(nodes.MatMul, f"{_NODE} a_zero b_zero bias multipliers shifts arithmetic"),
    "kernel_call": Record(nodes.KernelCall, f"{_NODE} kernel"),
    "unit_call": Record(nodes.UnitCall, f"{_NODE} unit", added={"narrows": False}),
    "window": Record(Window, "taps stride dilation"),
    "arithmetic": Record(
        Arithmetic,
        "combine first_offset multiplier shift second_offset second_multiplier second_shift "
        "rounding early output_multiplier output_shift output_rounding output_early output_offset "
        "low high",
    ),
}
