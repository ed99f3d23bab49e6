"""`tilemac explain`."""

import contextlib
import re
from pathlib import Path
from typing import Annotated

import typer

from ..tools.shape_text import parse_shape
from . import files, report
from .options import ConfigOption, DeviceOption, ShapeOption, parse_config

_SHAPE = re.compile(r"\d+(?:[,x]\d+){2}")


def explain(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PAGE.html", help="The page.")],
    a: Annotated[
        str | None,
        typer.Argument(
            metavar="[A | MODEL]",
            help="The left operand. Or alone: an ONNX or TFLite file, a saved program, or a "
            "language model's name or folder.",
        ),
    ] = None,
    b: Annotated[Path | None, typer.Argument(metavar="[B]", help="The right operand.")] = None,
    shape: ShapeOption = None,
    config: ConfigOption = None,
    device: DeviceOption = None,
    precision: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For a model's float products: int8, float32 or bf16."),
    ] = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The text before a language model's token.")
    ] = None,
) -> None:
    """Run one matmul or a whole model on the RTL, and write a web page that follows it."""
    from .arrays.formats import names_an_array

    # An array alone is a product that lacks an operand, and no model.
    if a and b is None and shape is None and not names_an_array(Path(a)):
        if _SHAPE.fullmatch(a) and not Path(a).exists():
            raise typer.BadParameter(f"for a product of that shape, write --shape {a}")
        _explain_model(output, a, config, device, precision, prompt)
        return
    for option, value in ("--device", device), ("--precision", precision), ("--prompt", prompt):
        if value is not None:
            raise typer.BadParameter(f"{option} is for a model; a product runs on sim:probe")
    _explain_product(output, None if a is None else Path(a), b, shape, config)


def _explain_model(
    output: Path,
    model: str,
    config: str | None,
    device: str | None,
    precision: str | None,
    prompt: str | None,
) -> None:
    from ..tools.explain.model import explain_model

    target, source = output.expanduser(), Path(model).expanduser()
    if target.exists() and source.exists() and target.samefile(source):
        raise ValueError(f"{output} is the model; write the page to another file")
    with files.replacing(output) as file, report.plain_warnings(), contextlib.ExitStack() as stack:
        options = {"precision": precision, "prompt": prompt}
        page = explain_model(model, stack.enter_context, device, parse_config(config), **options)
        file.write(page.html.encode())
    print(f"wrote {output}: {report.printable(str(page))}")


def _explain_product(
    output: Path, a: Path | None, b: Path | None, shape: str | None, config: str | None
) -> None:
    from ..tools.explain import explain_call
    from ..tools.operands import random_operands
    from .arrays.formats import split_member
    from .arrays.reading import read_array

    if shape is not None and a is None:
        m, n, k = parse_shape(shape)
        left, right = random_operands(m, n, k)
        origin = [
            "rng = np.random.default_rng(0)",
            f"a, b = (rng.integers(-128, 128, shape, np.int8) for shape in {[(m, k), (k, n)]})",
        ]
    elif shape is None and a is not None and b is not None:
        left, right = read_array(a), read_array(b)
        # A page gets passed around, so it leaves out the folders.
        origin = [_loading("a", a), _loading("b", b)]
        target = output.expanduser()
        if target.exists() and any(
            target.samefile(split_member(it)[0].expanduser()) for it in (a, b)
        ):
            raise ValueError(f"{output} is an operand; write the page to another file")
    else:
        raise typer.BadParameter("give either two files or --shape M,N,K, or a model")

    with files.replacing(output) as file:
        page = explain_call(left, right, parse_config(config), origin)
        file.write(page.html.encode())
    print(f"wrote {output}: {page}")


def _loading(name: str, path: Path) -> str:
    """The page's line of Python that says where an operand came from."""
    if path.suffix.lower() == ".npy":
        return f"{name} = np.load({path.name!r})"
    return f"{name} = ...  # the array in {path.name!r}"
