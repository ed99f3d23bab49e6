"""What `tilemac run` reports: first as data for JSON, and then that data as text."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..frontends.importer import Arrays, Comparison
from ..frontends.plan import Step
from ..frontends.stages import LayerCost
from ..runtime.profiling.profile import Profile
from . import report
from .report import printable

#: An output with more elements than this is only summarised: in text, and in JSON.
_PRINTED_VALUES, _LISTED_VALUES = 16, 4096
_NAME_WIDTH = 36

Entry = dict[str, Any]


def of_layers(layers: Sequence[LayerCost]) -> list[Entry]:
    """Steps that ran as one. Those with no cost were the host's, or needed no command.

    An operator such as a resize runs as many layers, whose costs are added up.
    """
    costs: dict[tuple[Step, ...], list[Entry]] = {}
    for layer in layers:
        costs.setdefault(layer.steps, []).extend([_cost(layer.profile)] if layer.profile else [])
    return [
        {
            "nodes": [{"name": step.name, "op": step.op} for step in steps],
            "where": steps[0].where,
            "cost": _total(parts) if parts else None,
        }
        for steps, parts in costs.items()
    ]


def _total(costs: Sequence[Entry]) -> Entry:
    columns = {key: [cost[key] for cost in costs] for key in costs[0]}
    total: Entry = {key: None if None in column else sum(column) for key, column in columns.items()}
    if total["utilization"] and costs[1:]:
        total["utilization"] = (
            sum(it["utilization"] * it["cycles"] for it in costs) / total["cycles"]
        )
    return total


def of_run(files: Sequence[str], outputs: Arrays, profile: Profile, top: Entry) -> Entry:
    """One run of the whole model. `top` has the best classes of some outputs."""
    described = {name: _output(array) for name, array in outputs.items()}
    for name, batch in top.items():
        ranked = [[it | {"score": _number(it["score"])} for it in item] for item in batch]
        described[name]["top"] = ranked
    return {"inputs": list(files), "outputs": described, "cost": _cost(profile)}


def of_check(reference: str, layers: Sequence[Comparison]) -> Entry:
    """The comparison of one run."""
    entries = [dataclasses.asdict(layer) | {"largest": _number(layer.largest)} for layer in layers]
    first = next((entry for entry in entries if entry["differing"]), None)
    return {"reference": reference, "first_difference": first, "layers": entries}


def _cost(profile: Profile) -> Entry:
    return report.cost(profile) | {"estimated_cycles": profile.estimated_cycles}


def _output(array: np.ndarray) -> Entry:
    flat = array.reshape(-1)
    top = int(flat.argmax()) if flat.size and array.dtype.kind in "biuf" else None
    return {
        "dtype": str(array.dtype),
        "shape": array.shape,
        "argmax": top,
        "max": None if top is None else _number(flat[top].item()),
        "values": list(map(_number, flat.tolist())) if flat.size <= _LISTED_VALUES else None,
    }


def _number(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become text."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def text(result: Entry) -> str:
    """The table by layer, and then each run's outputs."""
    runs, layers = result["runs"], result["layers"] or []
    estimated = runs[0]["cost"]["cycles"] is None
    rows = [["layer", "op", "where", "cycles", "utilization", "bytes read", "written"]]
    for layer in layers:
        ops = printable("+".join(node["op"] for node in layer["nodes"]))
        name = _shortened(layer["nodes"][0]["name"])
        rows.append([name, ops, layer["where"], *_cost_cells(layer["cost"])])
    rows.append(["whole model", "", "", *_cost_cells(runs[0]["cost"])])
    # Names line up on the left, and figures on the right.
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [[*map(str.ljust, row[:3], widths), *row[3:]] for row in rows]

    lines = [f"{printable(str(result['model']))} on {result['uri']}", ""]
    lines.append(report.table(rows, str.rjust))
    if estimated:
        lines.append("This device has no clock: ~ marks the compiler's estimate.")
    elif layers:
        lines.append("Each layer was measured alone; the whole model overlaps them.")
    if saving := result["with_float_lanes"]:
        lines.append(
            "Float lanes (--config transformer) with --precision int8 would cut the round trips "
            "from {} to {}, and the host's steps from {} to {}.".format(
                *saving["round_trips"], *saving["host_steps"]
            )
        )
    for run in runs:
        lines += ["", printable(", ".join(run["inputs"])) or "no input"]
        for name, output in run["outputs"].items():
            lines += [f"  {printable(name)}: {_output_text(output)}", *_top_lines(output)]
        if "check" in run:
            lines.append(f"  {_check_text(run['check'])}")
    return "\n".join(lines)


def _shortened(name: str) -> str:
    """TensorFlow joins the names of all that it fused with semicolons."""
    name = printable(name.partition(";")[0] or name)
    return name if len(name) <= _NAME_WIDTH else f"...{name[3 - _NAME_WIDTH :]}"


def _cost_cells(cost: Entry | None) -> list[str]:
    if cost is None:
        return [""] * 4
    cycles = f"~{cost['estimated_cycles']:,}" if cost["cycles"] is None else f"{cost['cycles']:,}"
    share = f"{cost['utilization']:.1%}" if cost["utilization"] else ""
    return [cycles, share, f"{cost['bytes_read']:,}", f"{cost['bytes_written']:,}"]


def _output_text(output: Entry) -> str:
    words = f"{output['dtype']} of {output['shape']}"
    if output["argmax"] is not None:
        words += f", largest {_figure(output['max'])} at index {output['argmax']}"
    if 0 < math.prod(output["shape"]) <= _PRINTED_VALUES:
        words += f": {' '.join(map(_figure, output['values']))}"
    return words


def _top_lines(output: Entry) -> list[str]:
    lines, batch = [], output.get("top", ())
    for number, item in enumerate(batch):
        lines += [f"    item {number}"] * (len(batch) > 1)
        lines += [
            f"    {_figure(it['score']):>9}  {printable(it['label'])} ({it['index']})"
            for it in item
        ]
    return lines


def _figure(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else printable(str(value))


def _check_text(check: Entry) -> str:
    layers, reference = check["layers"], check["reference"]
    if first := check["first_difference"]:
        return (
            f"{printable(first['op'])} {first['name']!r} is the first layer that differs from "
            f"{reference}: {first['differing']:,} of its {first['elements']:,} values, by up to "
            f"{_figure(first['largest'])} where {_figure(first['tolerance'])} is allowed"
        )
    if not layers:
        return f"nothing was compared with {reference}, as no layer ran on the device"
    words = f"against {reference}, all {len(layers)} layers are equal"
    if unequal := sum(bool(layer["largest"]) for layer in layers):
        equal = len(layers) - unequal
        words = (
            f"against {reference}, {equal} layers are equal and {unequal} within their tolerance"
        )
    # The host runs ONNX's nodes in onnxruntime, which would only agree with itself.
    return words + (" (the host's are not compared)" if reference == "onnxruntime" else "")
