"""`tilemac quantize`."""

import collections
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from tilemac_build import progress

from . import files, report
from .options import JsonOption, MeanOption, StdOption
from .report import printable

#: With fewer different samples than this, a range is likely to miss what real inputs reach.
_FEWEST_SAMPLES = 32
#: An output whose error is larger than this is far from the float model's.
_FAR = 0.1
#: The most samples that errors are measured on.
_MEASURED_SAMPLES = 64


def quantize(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A float ONNX file.")],
    calibration: Annotated[
        list[str],
        typer.Option(
            metavar="FILES",
            help="Typical inputs, as for `run`; or folders of them, or arrays that stack them.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The int8 ONNX file to write.")
    ],
    more: Annotated[list[str] | None, typer.Argument(metavar="FILES", hidden=True)] = None,
    mean: MeanOption = None,
    std: StdOption = None,
    as_json: JsonOption = False,
) -> None:
    """Quantise a float ONNX model to int8 for the device, and show what that loses."""
    from ..frontends.importer import missing_extra
    from ..loading import read_model
    from .calibration import count_distinct, files_of, read_calibration
    from .model_files import parse_normalisation

    try:
        from ..frontends.onnx.files import read_proto
        from ..frontends.onnx.importer import OnnxImporter
        from ..tools.quantize import errors, static
    except ModuleNotFoundError as error:
        raise missing_extra("quantising a model", "onnx", error) from None

    if not isinstance(importer := read_model(model), OnnxImporter):
        raise ValueError(f"{model} is not an ONNX model, which is all that can be quantised here")
    arguments = [it for given in (*calibration, *(more or ())) for it in files_of(given)]
    for source in model, *(Path(it) for it in arguments if Path(it).expanduser().is_file()):
        files.check_distinct(source, output)
    samples = read_calibration(importer.inputs, arguments, parse_normalisation(mean, std))
    measured = samples[:: math.ceil(len(samples) / _MEASURED_SAMPLES)]
    with files.replacing(output) as file, progress.task("Calibrating", 2) as task:
        floats, integers = static.quantised(read_proto(model.expanduser()), model, samples)
        task.advance()
        task.describe("Comparing with the float model")
        with static.blaming(model):
            layers, outputs = errors.measured(floats, integers, measured)
        steps = OnnxImporter(integers, str(output)).plan(samples[0]).steps
        file.write(integers.SerializeToString())

    result: dict[str, Any] = {
        "model": model,
        "output": output,
        "samples": count_distinct(importer.inputs, samples),
        "layers": [it._asdict() for it in layers],
        "outputs": [{"name": it.name, "error": it.error} for it in outputs],
        "placement": [{"name": it.name, "op": it.op, "where": it.where} for it in steps],
    }
    result["warnings"] = _warnings(result)
    text = _text(result)
    for entry in *result["layers"], *result["outputs"]:
        entry["error"] = entry["error"] if math.isfinite(entry["error"]) else "inf"
    report.show(result, text, as_json)
    for warning in result["warnings"]:
        report.warn(warning)


def _warnings(result: dict[str, Any]) -> list[str]:
    found, count = [], result["samples"]
    if count < _FEWEST_SAMPLES:
        found.append(
            f"too little calibration data: {count} different sample{'s' * (count > 1)}, where at "
            f"least {_FEWEST_SAMPLES} are needed. Other inputs may be clipped, and the errors "
            "above, which are measured on the same samples, would not show it"
        )
    found += [
        f"the output {it['name']!r} is far from the float model's: its error is {it['error']:.0%}. "
        "Check that the samples are typical and normalised as in training, or run the float model"
        for it in result["outputs"]
        if it["error"] > _FAR
    ]
    return found


def _text(result: dict[str, Any]) -> str:
    rows = [["layer", "op", "error"]]
    rows += [
        [printable(it["name"]), printable(it["op"]), f"{it['error']:.2%}"]
        for it in result["layers"]
    ]
    lines = [report.table(rows), ""]
    lines += [
        f"output {printable(it['name'])}: error {it['error']:.2%}" for it in result["outputs"]
    ]
    lines += [
        "An error is the RMS difference from the float model over the RMS of its values;",
        "for integers it is the share that differ.",
        "",
    ]
    for where in "device", "host":
        ops = collections.Counter(it["op"] for it in result["placement"] if it["where"] == where)
        listed = ", ".join(f"{count} {printable(op)}" for op, count in ops.most_common())
        lines.append(f"on the {where}: {listed or 'nothing'}")
    return "\n".join([*lines, f"wrote {printable(str(result['output']))}"])
