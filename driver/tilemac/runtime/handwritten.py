"""Running assembly on arrays that are bound by name."""

import contextlib
import functools
import os
from collections.abc import Mapping

from tilemac_spec.config import Config
from tilemac_spec.encoding import IllegalCommand, decode
from tilemac_spec.faults import Cause

from ..compiler.assembly import Assembly, parse_assembly
from ..compiler.executable import Executable, Role, Slot
from ..compiler.passes.reach import reach
from ..compiler.tile.reader import read_text
from ..errors import CompileError, DeviceFault
from . import arguments
from .launch import Launcher

_parse = functools.lru_cache(maxsize=16)(parse_assembly)


def execute(
    launcher: Launcher, source: str | os.PathLike[str], buffers: Mapping[str, object]
) -> None:
    """`Device.execute`."""
    assembly = _read(source)
    _check_config(assembly, launcher.config)
    if buffers.keys() != assembly.buffers.keys():
        wanted, given = (", ".join(names) or "none" for names in (assembly.buffers, buffers))
        raise TypeError(f"the assembly's buffers are {wanted}, and those given are {given}")
    arrays = {name: arguments.checked_array(f"buffer {name}", it) for name, it in buffers.items()}
    written = _written(assembly, arrays, launcher.config)
    slots = tuple(
        Slot(name, Role.OUTPUT if name in written else Role.INPUT, index)
        for name, index in assembly.buffers.items()
    )
    try:
        arguments.run(launcher, Executable(assembly.commands, slots=slots), arrays, trusted=False)
    except DeviceFault as fault:
        known = Cause.NONE < fault.cause < Cause.WATCHDOG or fault.cause == Cause.RACE
        if known and fault.command < len(assembly.places):
            fault.args = (assembly.locate(str(fault), fault.command),)
        raise


def _read(source: str | os.PathLike[str]) -> Assembly:
    if isinstance(source, os.PathLike):
        return _parse(read_text(source), os.fspath(source))
    if not isinstance(source, str):
        raise TypeError(
            f"assembly is text or a Path, not {type(source).__name__}; "
            "tm.disassemble() turns a command buffer into text"
        )
    if source.isprintable() and os.path.isfile(source):  # noqa: PTH113, as a Path's may raise
        raise TypeError(f"a string is the assembly itself; for the file, give Path({source!r})")
    return _parse(source)


def _check_config(assembly: Assembly, config: Config) -> None:
    for name, wanted in assembly.config.items():
        if (found := getattr(config, name)) != wanted:
            raise CompileError(
                f"the assembly is for a Config with {name}={wanted}, and the device has {found}"
            )


def _written(assembly: Assembly, arrays: Mapping[str, arguments.Array], config: Config) -> set[str]:
    """The buffers that are written. A command that leaves its buffer is refused."""
    names, written = {slot: name for name, slot in assembly.buffers.items()}, set()
    for index, record in enumerate(assembly.records):
        # An illegal command is the device's to report.
        with contextlib.suppress(IllegalCommand):
            if (span := reach(decode(record), config)) is None:
                continue
            if (name := names.get(span.slot)) is None:
                raise CompileError(assembly.locate(f"no .buffer names slot {span.slot}", index))
            if span.start < 0 or span.stop > arrays[name].nbytes:
                problem = (
                    f"this {'writes' if span.writes else 'reads'} bytes {span.start} to "
                    f"{span.stop - 1} of {name}, which has {arrays[name].nbytes}"
                )
                raise ValueError(assembly.locate(problem, index))
            if span.writes:
                written.add(name)
    return written
