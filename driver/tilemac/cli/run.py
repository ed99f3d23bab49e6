"""`tilemac run`."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

import typer

import tilemac
from tilemac_build import progress

from . import files, report
from .options import ConfigOption, DeviceOption, JsonOption, MeanOption, StdOption, parse_config


def run(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A TFLite or an ONNX file, or a saved model.")
    ],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="INPUT",
            help="A file for each of the model's inputs, in order or as NAME=FILE: .npy, .npz, "
            "CSV, WAV, PNG, JPEG or raw values. Further files make further runs.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The outputs: .npy or .csv, or all as .npz.",
        ),
    ] = None,
    mean: MeanOption = None,
    std: StdOption = None,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The classes' names, one on each line: shows the best."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Compare every layer with the framework's own runtime.")
    ] = False,
    layers: Annotated[
        bool, typer.Option(help="Measure each layer, which takes one more run.")
    ] = True,
    precision: Annotated[
        str | None, typer.Option(metavar="NAME", help="For float products: int8, float32 or bf16.")
    ] = None,
    replace: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OPERATOR=FILE:FUNCTION",
            help="A custom unit in place of the operators of that name or kind. May be repeated.",
        ),
    ] = None,
    device: DeviceOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a model on the device, and show what each layer costs."""
    from ..frontends.network import runner_of
    from ..loading import read_model
    from ..tools.link_time import CallLog
    from . import link_report, model_files, model_report
    from .arrays import writing
    from .labels import check_labels, read_labels, top_classes

    units = dict(map(_replacement, replace or []))
    with report.plain_warnings():
        importer = read_model(model, units)
    if output is not None:
        writing.check_output(output, len({port.name for port in importer.outputs}))
    if labels is not None:
        names = read_labels(labels)
        check_labels(labels, names, {port.name: port.shape for port in importer.outputs})
    normalisation = model_files.parse_normalisation(mean, std)
    samples = model_files.read_samples(importer.inputs, inputs or [], normalisation)
    result: dict[str, Any] = {"model": model, "layers": None, "with_float_lanes": None, "runs": []}
    saved, log, calls = [], CallLog(), []
    with contextlib.ExitStack() as stack:
        file = None if output is None else stack.enter_context(files.replacing(output))
        with log.opening():
            size, wanted = parse_config(config), units.values()
            opened = stack.enter_context(tilemac.open(device, config=size, units=wanted))
        stack.enter_context(report.plain_warnings())
        task = stack.enter_context(progress.task("Loading", len(samples) * (1 + check) + layers))
        network = tilemac.Network(importer, opened, precision)
        result["uri"] = opened.uri

        for sample in samples:
            task.describe(f"Running {report.printable(', '.join(sample.files))}")
            with opened.profile() as profile, log.noting() as noted:
                saved.append(network.run(sample.arrays))
            calls.append(noted)
            top = top_classes(labels, names, importer.outputs, saved[-1]) if labels else {}
            result["runs"].append(model_report.of_run(sample.files, saved[-1], profile, top))
            task.advance()
        if log.board and len(samples) == 1:
            task.describe("Running again, with the weights on the board")
            with log.noting() as noted:
                network.run(samples[0].arrays)
            calls.append(noted)
        result["links"] = link_report.rates(log, calls[:1], calls[1:], "inferences")
        if saving := runner_of(network).saving_with_float_lanes(samples[0].arrays):
            result["with_float_lanes"] = saving._asdict()
        if layers:
            task.describe("Measuring each layer")
            _, measured = runner_of(network).run_by_layer(samples[0].arrays)
            result["layers"] = model_report.of_layers(measured)
            task.advance()
        if check:
            task.describe(f"Comparing with {importer.reference}")
            for entry, sample in zip(result["runs"], samples, strict=True):
                compared = runner_of(network).check(sample.arrays)
                entry["check"] = model_report.of_check(importer.reference, compared)
                task.advance()
        if output is not None and file is not None:
            writing.write_arrays(file, output, model_files.stacked(saved))

    text = model_report.text(result) + link_report.text(result["links"], "inferences")
    report.show(result, text, as_json)
    if check and any(entry["check"]["first_difference"] for entry in result["runs"]):
        raise typer.Exit(1)


def _replacement(text: str) -> tuple[str, Any]:
    from ..tools.hls.loading import load_function

    operator, equals, target = text.partition("=")
    if not equals:
        raise ValueError(f"--replace takes OPERATOR=FILE:FUNCTION, not {text!r}")
    return operator.strip(), load_function(target)
