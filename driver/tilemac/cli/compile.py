"""`tilemac compile`."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilemac_spec.config import Config

from . import report
from .files import check_distinct, replacing
from .options import JsonOption, parse_config

if TYPE_CHECKING:
    from ..saved.contents import Saved


def compile(
    source: Annotated[
        str,
        typer.Argument(help="FILE.py:KERNEL, a .tir file of tile IR, or a TFLite or ONNX model."),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The program, such as net.tmc, or a folder for C.",
        ),
    ],
    configs: Annotated[
        list[str] | None,
        typer.Option("--config", metavar="NAME", help="Save commands for this Config. Repeatable."),
    ] = None,
    arguments: Annotated[
        list[str] | None,
        typer.Option(
            "--arg",
            metavar="NAME=VALUE",
            help="A kernel's array (a=64x32xint8, or a .npy file like it) or constant (BM=16), "
            "or the shape of a model's input (image=1x3x224x224). Repeatable.",
        ),
    ] = None,
    grid: Annotated[
        str | None,
        typer.Option(metavar="SIZES", help='A kernel\'s grid: 4,2 or "cdiv(a.shape[0], BM), 2".'),
    ] = None,
    precision: Annotated[
        str | None,
        typer.Option(metavar="int8", help="Keep a model's floats on a device with float lanes."),
    ] = None,
    dump: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write the IR after each pass.")
    ] = None,
    emit: Annotated[
        str | None, typer.Option(metavar="c", help="Write a model as C, for the exported driver.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(metavar="PREFIX", help="Of the C's files and names. By default the model's."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Save a kernel or a model ahead of time, for tm.load_program or as C."""
    from ..saved import archive
    from ..saved.contents import SavedKernel
    from ..saved.listing import config_name

    wanted = list(dict.fromkeys(filter(None, map(parse_config, configs or []))))
    if dump and not wanted:
        raise ValueError("the passes run only for a Config, so --dump needs --config")
    if precision not in (None, "int8"):
        raise ValueError(
            f"only --precision int8 is saved with a model; give {precision!r} when you load it"
        )
    file, colon, kernel = source.rpartition(":")
    if not (colon and file.lower().endswith(".py")):
        file, kernel = source, ""
    path = Path(file).expanduser()
    if precision and path.suffix.lower() in (".py", ".tir"):
        raise ValueError(f"--precision is for a model, and {path} holds a kernel")
    if emit is not None:
        from .emit_c import emit_c

        _check_emit(emit, path, grid, wanted)
        shapes = {key: _shape(key, text) for key, text in _by_name(arguments or []).items()}
        with _dumping(dump):
            emit_c(
                path, shapes, wanted[0], output, name=name, int8=bool(precision), as_json=as_json
            )
        return
    if name is not None:
        raise ValueError("--name is for --emit c")
    check_distinct(path, output)
    with replacing(output) as stream, _dumping(dump):
        body = _compile(
            path, kernel.strip(), _by_name(arguments or []), grid, wanted, bool(precision)
        )
        archive.write(body, stream)

    is_kernel = isinstance(body, SavedKernel)
    names = list(map(config_name, body.commands))
    result = {"output": output, "kind": "kernel" if is_kernel else "model", "configs": names}
    rows = [("saved", f"a {result['kind']} in {output}")]
    rows += [("commands for", name) for name in names or ["no Config; loading compiles it"]]
    report.show(result, report.table(rows), as_json)


def _check_emit(emit: str, path: Path, grid: str | None, configs: list[Config]) -> None:
    if emit.lower() != "c":
        raise ValueError(f"--emit takes only c, not {emit!r}")
    if path.suffix.lower() in (".py", ".tir") or grid is not None:
        raise ValueError("--emit c is for a model, and not for a kernel or its --grid")
    if len(configs) != 1:
        raise ValueError("--emit c needs one --config, which is that of `tilemac verilog`")


def _compile(
    path: Path,
    kernel: str,
    arguments: dict[str, str],
    grid: str | None,
    configs: list[Config],
    int8: bool,
) -> "Saved":
    from ..compiler.tile.parser import parse_kernel
    from ..compiler.tile.reader import read_text
    from ..loading import read_model
    from ..saved.kernels import save_kernel
    from ..saved.models import save_model

    if path.suffix.lower() == ".py":
        from .kernel_files import save_jit

        return save_jit(path, kernel, arguments, grid, configs)
    if grid is not None:
        raise ValueError(f"--grid is for a kernel in Python, and {path} is not one")
    if path.suffix.lower() != ".tir":
        shapes = {name: _shape(name, text) for name, text in arguments.items()}
        return save_model(read_model(path), shapes, configs, int8=int8)
    if arguments:
        raise ValueError(f"{path} declares its own buffers, so it takes no --arg")
    parsed, parameters = parse_kernel(read_text(path), str(path))
    if not parameters:
        raise ValueError(f"{path} must declare its arrays, as in `.buffer slot0 8x20xi8`")
    return save_kernel([parsed], parameters, configs)


def _by_name(arguments: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for argument in arguments:
        name, _, value = (part.strip() for part in argument.partition("="))
        if not name or not value or name in values:
            raise ValueError(f"--arg takes NAME=VALUE, once for each name, not {argument!r}")
        values[name] = value
    return values


def _shape(name: str, text: str) -> tuple[int, ...]:
    sizes = re.split(r"\s*[,x]\s*", text.strip("()[], ").lower())
    if not all(size.isdecimal() and int(size) for size in sizes):
        raise ValueError(f"the shape of {name} must be sizes such as 1x3x224x224, not {text!r}")
    return tuple(map(int, sizes))


@contextlib.contextmanager
def _dumping(folder: Path | None) -> Iterator[None]:
    from ..compiler.passes.dump import VARIABLE

    before = os.environ.get(VARIABLE, "")
    os.environ[VARIABLE] = str(folder or before)
    try:
        yield
    finally:
        os.environ[VARIABLE] = before
