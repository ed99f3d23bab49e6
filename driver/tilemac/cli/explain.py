"""`tilemac explain`."""

from pathlib import Path
from typing import Annotated

import typer

from ..tools.shape_text import parse_shape
from . import files
from .options import ConfigOption, ShapeOption, parse_config


def explain(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PAGE.html", help="The page.")],
    a: Annotated[Path | None, typer.Argument(metavar="[A]", help="The left operand.")] = None,
    b: Annotated[Path | None, typer.Argument(metavar="[B]", help="The right operand.")] = None,
    shape: ShapeOption = None,
    config: ConfigOption = None,
) -> None:
    """Run one matmul on the RTL, and write a web page that follows it through every layer."""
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
        raise typer.BadParameter("give either two files or --shape M,N,K")

    with files.replacing(output) as file:
        page = explain_call(left, right, parse_config(config), origin)
        file.write(page.html.encode())
    print(f"wrote {output}: {page}")


def _loading(name: str, path: Path) -> str:
    """The page's line of Python that says where an operand came from."""
    if path.suffix.lower() == ".npy":
        return f"{name} = np.load({path.name!r})"
    return f"{name} = ...  # the array in {path.name!r}"
