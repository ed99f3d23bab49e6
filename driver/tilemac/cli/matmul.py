"""`tilemac matmul`."""

from pathlib import Path
from typing import Annotated

import typer

import tilemac

from . import files, report
from .options import ConfigOption, DeviceOption, JsonOption, parse_config


def matmul(
    a: Annotated[Path, typer.Argument(metavar="A", help="The left operand.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The right operand.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="C", help="The product: .npy, .npz or .csv.")
    ],
    bias: Annotated[
        Path | None, typer.Option(metavar="FILE", help="One value to add to each column.")
    ] = None,
    precision: Annotated[
        str | None, typer.Option(metavar="NAME", help="For floats: int8, float32 or bf16.")
    ] = None,
    device: DeviceOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Multiply two files on the device. Each is .npy, .npz, CSV, WAV, PNG or JPEG."""
    import numpy as np

    from .arrays import writing
    from .arrays.reading import read_array, read_vector

    writing.check_output(output, 1)
    left, right = read_array(a), read_array(b)
    added = None if bias is None else read_vector(bias)
    with files.replacing(output) as file:
        with tilemac.open(device, config=parse_config(config)) as opened:
            with opened.profile() as profile:
                product = np.asarray(opened.matmul(left, right, bias=added, precision=precision))
            uri = opened.uri
        writing.write_arrays(file, output, {"c": product})

    rows = [("device", uri), ("wrote", f"{output}: {product.dtype}, shape {product.shape}")]
    result = {"uri": uri, "output": output, "shape": product.shape, "dtype": product.dtype}
    text = report.table([*rows, *report.cost_rows(profile)])
    report.show(result | report.cost(profile), text, as_json)
