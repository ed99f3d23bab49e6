"""From a kernel in a Python file, and its arguments as they are typed, to a saved kernel."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tilemac
from tilemac_spec.config import Config

from ..compiler.executable import Role, Slot
from ..compiler.tile.builder import Kernel
from ..compiler.tile.ir import Store
from ..errors import CompileError
from ..language import dtypes
from ..language.arguments import Arguments, ArraySpec, is_constexpr
from ..language.autotune import Tuned
from ..language.compiled import CompiledKernel
from ..language.diagnostics import TooLarge
from ..language.jit import Jit
from ..language.tracing.trace import Trace, trace
from ..saved.contents import SavedKernel
from ..saved.kernels import save_kernel
from ..tools.python_file import run_file
from .arrays.formats import names_an_array
from .arrays.reading import read_array

#: A saved kernel knows its arrays by the IR's types, and bool is none of those.
_TYPES = {dtype: type for dtype, type in dtypes.TYPES.items() if dtype != np.bool_}
_DTYPES = {name: dtype for dtype, type in _TYPES.items() for name in (dtype.name, str(type))}
_ARRAY = re.compile(r"((?:[1-9][0-9]*x)+)([a-z]\w*)")


def save_jit(
    path: Path, name: str, typed: Mapping[str, str], grid: str | None, configs: Sequence[Config]
) -> SavedKernel:
    """Run the file, and trace its kernel: once for each config, if it is autotuned."""
    names = run_file(path)
    kernel = _find(names, path, name)
    if grid is None:
        raise ValueError('a kernel needs its grid, as in --grid 4,2 or --grid "cdiv(100, BM)"')
    names = {"cdiv": tilemac.cdiv, "tm": tilemac, "np": np} | names
    jit, choices = (kernel.jit, kernel.configs) if isinstance(kernel, Tuned) else (kernel, [{}])
    given = {key: _argument(jit, key, text, names) for key, text in typed.items()}

    def sizes(arguments: dict[str, Any]) -> Any:
        return _evaluate("--grid", grid, names | arguments)

    # A constant that is given overrules the tuning, which may leave configs that are alike.
    distinct = {repr(sorted((choice | given).items())): choice | given for choice in choices}
    traced: list[tuple[Arguments, Trace]] = []
    errors = []
    for launch in (jit.bind(sizes, (), values) for values in distinct.values()):
        try:
            traced.append((launch, trace(jit.function, launch)))
        except CompileError as error:
            errors.append(error)
    if not traced:
        raise errors[0]
    parameters, variants = _parameters(traced[0][1]), [each.kernel() for _, each in traced]
    if len(variants) > 1 and len({_coverage(each, parameters) for each in variants}) > 1:
        raise ValueError(
            "the autotuned configs store to different elements; make the grid depend on them, "
            'as in --grid "cdiv(100, BM)"'
        )
    try:
        return save_kernel(variants, parameters, configs)
    except CompileError:
        _explain(jit, *traced[0], configs if len(traced) == 1 else ())
        raise


def _find(names: Mapping[str, object], path: Path, name: str) -> Jit | Tuned:
    kernels = {key: value for key, value in names.items() if isinstance(value, Jit | Tuned)}
    if name in kernels or (not name and len(kernels) == 1):
        return kernels[name or next(iter(kernels))]
    problem = f"{path} has no @tm.jit kernel {name!r}" if name else f"name one as {path}:KERNEL"
    raise ValueError(f"{problem}; the file's kernels are: {', '.join(kernels) or 'none'}")


def _argument(jit: Jit, name: str, text: str, names: dict[str, Any]) -> Any:
    if name not in jit.signature.parameters:
        known = ", ".join(jit.signature.parameters)
        raise ValueError(f"{jit.function.__name__} has no parameter {name!r}; it has {known}")
    if names_an_array(Path(text)):
        array = read_array(Path(text))
        return ArraySpec(array.shape, array.dtype)
    if found := _ARRAY.fullmatch(text.lower().replace(" ", "")):
        if found[2] not in _DTYPES:
            raise ValueError(
                f"--arg {name}: a dtype is one of {', '.join(_DTYPES)}, not {found[2]}"
            )
        return ArraySpec(tuple(map(int, found[1].split("x")[:-1])), _DTYPES[found[2]])
    if re.fullmatch(r"[1-9]\d*(x\d+)+", text) and not is_constexpr(jit.signature.parameters[name]):
        raise ValueError(f"--arg {name} needs a dtype after its shape, as in {text}xint8")
    return _evaluate(f"--arg {name}", text, names)


def _evaluate(option: str, text: str, names: dict[str, Any]) -> Any:
    """Evaluate an option as Python. It is as trusted as the kernel's file, which has just run."""
    try:
        return eval(text.strip(), dict(names))
    except Exception as error:
        raise ValueError(f"{option}: cannot work out {text!r}: {error}") from None


def _parameters(traced: Trace) -> tuple[Slot, ...]:
    for buffer in traced.buffers:
        if buffer.dtype not in _TYPES or 0 in buffer.shape:
            raise CompileError(
                f"a saved kernel takes arrays of {', '.join(map(str, _TYPES))} that are not "
                f"empty, and {buffer.name} is {buffer.dtype} of shape {buffer.shape}"
            )
    return tuple(
        Slot(b.name, Role.OUTPUT if b.written else Role.INPUT, n, b.shape, _TYPES[b.dtype])
        for n, b in enumerate(traced.buffers)
    )


def _coverage(kernel: Kernel, parameters: tuple[Slot, ...]) -> tuple[bytes, ...]:
    """Which bytes of each array a kernel stores to."""
    marks: dict[object, np.ndarray] = {p.index: np.zeros(p.nbytes, bool) for p in parameters}
    for view in (op.target for op in kernel.ops if isinstance(op, Store)):
        shape = view.planes, view.rows, view.columns * view.type.nbytes
        strides = view.plane_pitch, view.pitch, 1
        np.ndarray(shape, bool, marks[view.space], view.offset, strides).fill(True)
    return tuple(np.packbits(each).tobytes() for each in marks.values())


def _explain(jit: Jit, launch: Arguments, traced: Trace, configs: Sequence[Config]) -> None:
    """Raise what a launch would: an error with the user's line, and the sizes that would fit."""
    for config in configs:
        try:
            CompiledKernel(traced, config, lambda row_bytes: row_bytes)
        except TooLarge as error:
            raise jit.with_advice(error, launch, config) from None
