"""Reading version 1, by rewriting its JSON as that of version 2.

Version 1 names Python classes, and leaves out each field that is at its default. These tables hold
the names and the defaults of that time, so they never change. A field that came later gets its
value from `schema`.
"""

import itertools
from collections.abc import Iterator
from typing import Any

_NO_PADDING = [[0, 0], [0, 0]]
_HALF_UP = {"Rounding": "HALF_UP"}
_IDENTITY: dict[str, Any] = {"Arithmetic": {}}

#: Each enum's kind in version 2, and the values of its members.
_ENUMS: dict[str, tuple[str, dict[str, Any]]] = {
    "Combine": ("combine", {"ADD": 0, "MAX": 1, "MIN": 2, "MULTIPLY": 3}),
    "Rounding": ("rounding", {"HALF_UP": 0, "HALF_EVEN": 1, "HALF_AWAY": 2, "FLOOR": 3}),
    "Type": (
        "type",
        {"INT8": "i8", "UINT8": "u8", "INT16": "i16", "INT32": "i32", "INT4": "i4"}
        | {"BFLOAT16": "bf16", "FLOAT32": "f32"}
        | {"SPARSE_INT8": "sparse_i8", "SPARSE_UINT8": "sparse_u8"},
    ),
}

#: Each class's kind in version 2, and its defaults. None is for those that `upgrade` takes apart.
_CLASSES: dict[str, tuple[str | None, dict[str, Any]]] = {
    "Saved": (None, {}),
    "Parameter": (None, {}),
    "KernelBuild": (None, {}),
    "ModelBuild": (None, {}),
    "Compiled": (None, {}),
    "Segment": (None, {}),
    "Program": (None, {}),
    "SavedKernel": ("kernel", {"builds": []}),
    "SavedModel": ("model", {"builds": []}),
    "Port": ("port", {}),
    "Config": (
        "config",
        {"rows": 16, "cols": 16, "bus_bits": 128, "contexts": 4, "lanes": 16}
        | {"activation_kib": 128, "weight_kib": 96, "parameter_kib": 32, "accumulator_rows": 1024}
        | {"bf16": False, "int4": False, "sparse": False, "units": []},
    ),
    "UnitSpec": ("unit", {}),
    "Plan": ("plan", {}),
    "DeviceStep": ("device_step", {}),
    "ProductStep": ("product_step", {"convolution": None}),
    "HostStep": ("host_step", {}),
    "Convolution": (
        "convolution",
        {"stride": [1, 1], "padding": _NO_PADDING, "dilation": [1, 1], "groups": 1},
    ),
    "Tensor": ("tensor", {"values": None}),
    "Conv": (
        "conv",
        {"input_zero": 0, "window": {"Window": {}}, "padding": _NO_PADDING, "groups": 1}
        | {"bias": None, "multipliers": None, "shifts": None, "arithmetic": _IDENTITY},
    ),
    "Elementwise": ("elementwise", {"arithmetic": _IDENTITY, "table": None}),
    "Pool": ("pool", {"padding": _NO_PADDING}),
    "Reshape": ("reshape", {}),
    "Transpose": ("transpose", {}),
    "Pad": ("pad", {}),
    "Concat": ("concat", {}),
    "Window": ("window", {"taps": [1, 1], "stride": [1, 1], "dilation": [1, 1]}),
    "Arithmetic": (
        "arithmetic",
        {"combine": {"Combine": "ADD"}, "first_offset": 0, "multiplier": 1, "shift": 0}
        | {"second_offset": 0, "second_multiplier": 1, "second_shift": 0}
        | {"rounding": _HALF_UP, "early": 0, "output_rounding": _HALF_UP, "output_early": 0}
        | {"output_multiplier": 1, "output_shift": 0, "output_offset": 0}
        | {"low": -(1 << 31), "high": (1 << 31) - 1},
    ),
}


def upgrade(program: Any, blobs: list[bytes]) -> tuple[Any, list[bytes]]:
    """The JSON and the blobs that version 2 has for the same program."""
    try:
        body = _renamed(program)["body"]
        if "kernel" in body:
            return _kernel(body["kernel"], {"bytes": len(blobs)}), [*blobs, b""]
        return _model(body["model"], blobs), blobs
    except (LookupError, AttributeError, TypeError) as error:
        raise ValueError(f"it is not a well-formed program of version 1 ({error!r})") from None


def _renamed(item: Any) -> Any:
    """With the names of version 2, and every default written out."""
    match item:
        case list():
            return list(map(_renamed, item))
        case dict() if len(item) == 1:
            [(name, value)] = item.items()
            if name in _ENUMS:
                tag, members = _ENUMS[name]
                return {tag: members[value]}
            if name in _CLASSES:
                kind, defaults = _CLASSES[name]
                fields = {key: _renamed(field) for key, field in (defaults | value).items()}
                return {kind: fields} if kind else fields
            return {name: _renamed(value)}
    return item


def _slot(array: dict[str, Any], role: str, index: int, offset: int = 0) -> Any:
    described = {key: array[key] for key in ("name", "shape", "type")}
    return {"slot": described | {"role": {"role": role}, "index": index, "offset": offset}}


def _bytes_slot(role: str, index: int, size: int) -> Any:
    return _slot({"name": role, "shape": [size], "type": {"type": "u8"}}, role, index)


def _executable(program: dict[str, Any], config: Any, slots: list[Any], constants: Any) -> Any:
    kept = {key: program[key] for key in ("commands", "macs")}
    return {"executable": kept | {"config": config, "slots": slots, "constants": constants}}


def _kernel(kernel: dict[str, Any], empty: Any) -> Any:
    slots = [
        _slot(array, "output" if array["slot"] in kernel["written"] else "input", array["slot"])
        for array in kernel["parameters"]
    ]
    builds = [_executable(b["program"], b["config"], slots, empty) for b in kernel["builds"]]
    return {"kernel": {"slots": slots, "variants": kernel["variants"], "builds": builds}}


def _model(model: dict[str, Any], blobs: list[bytes]) -> Any:
    builds = []
    for build in model["builds"]:
        pairs = zip(build["graphs"], _boundaries(model), strict=False)
        graphs = [list(_graph(*pair, build["config"], blobs)) for pair in pairs]
        builds.append({"model_build": {"config": build["config"], "graphs": graphs}})
    return {"model": model | {"builds": builds}}


def _graph(compiled: Any, boundary: list[tuple[Any, str]], config: Any, blobs: list[bytes]) -> Any:
    """Slot 0 is one arena, with the inputs and the outputs inside it. Slot 1 has the constants."""
    size, *offsets = compiled["layout"]
    if len(offsets) != len(boundary):
        return  # An output is a reshaped constant, which these commands do not write.
    slots = [_slot(*array, 0, offset) for array, offset in zip(boundary, offsets, strict=True)]
    slots.append(_bytes_slot("arena", 0, size))
    for segment in compiled["segments"]:
        constants = _bytes_slot("constants", 1, len(blobs[segment["constants"]["bytes"]]))
        yield _executable(segment["program"], config, [*slots, constants], segment["constants"])


def _boundaries(model: dict[str, Any]) -> Iterator[list[tuple[Any, str]]]:
    """For each run of device steps: the tensors that its `layout` places, with their roles."""
    steps, end = model["plan"]["plan"]["steps"], 0
    last_use = {name: number for number, step in enumerate(steps) for name in _names_read(step)}
    last_use |= {port["port"]["name"]: len(steps) for port in model["outputs"]}
    for _, group in itertools.groupby(steps, lambda step: "device_step" in step):
        end += len(run := list(group))
        nodes = [node for step in run for node in _nodes(step)]
        read = {tensor["name"]: tensor for node in nodes for tensor in _variables(node)}
        made = {node["output"]["tensor"]["name"]: node["output"]["tensor"] for node in nodes}
        if outputs := [(made[name], "output") for name in made if last_use.get(name, -1) >= end]:
            yield [(read[name], "input") for name in read if name not in made] + outputs


def _nodes(step: dict[str, Any]) -> list[Any]:
    """The fields of each of a step's nodes."""
    nodes = step["device_step"]["nodes"] if "device_step" in step else ()
    return [fields for node in nodes for fields in node.values()]


def _variables(node: dict[str, Any]) -> list[Any]:
    return [item["tensor"] for item in node["inputs"] if item["tensor"]["values"] is None]


def _names_read(step: dict[str, Any]) -> list[str]:
    [fields] = step.values()
    on_device = [tensor["name"] for node in _nodes(step) for tensor in _variables(node)]
    return fields.get("inputs", on_device)
