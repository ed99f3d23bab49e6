"""Finding the programs that builds run: zig from its wheel, Verilator and Icarus from anywhere."""

import functools
import importlib.metadata
import importlib.util
import os
import platform
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import BuildError, cache, process

#: cocotb 2 needs this one or later.
OLDEST_VERILATOR = "5.036"
OLDEST_ICARUS = "11.0"
#: Written last by an installation, so one that was cut short does not count.
INSTALLED_MARK = ".complete"


@dataclass(frozen=True)
class Tool:
    """A program that was found. Its `version` belongs in the key of whatever it builds."""

    name: str
    path: Path
    version: str
    env: dict[str, str] = field(default_factory=dict)

    def run(self, arguments: process.Command, *, what: str, cwd: Path | None = None) -> str:
        """Run it and return what it printed. `what` names the step, as in "compiling x.c"."""
        return self.run_all([arguments], what=what, cwd=cwd)[0]

    def run_all(
        self, jobs: Sequence[process.Command], *, what: str, cwd: Path | None = None
    ) -> list[str]:
        """Run it once for each list of arguments, on every core."""
        commands = [[self.path, *arguments] for arguments in jobs]
        return process.run_all(commands, what=what, cwd=cwd, env=self.env)


def zig() -> Tool:
    """The C and C++ compiler: `zig().run(["cc", ...], what=...)`."""
    program = package_folder("ziglang") / ("zig.exe" if os.name == "nt" else "zig")
    folder = os.environ.get("ZIG_GLOBAL_CACHE_DIR") or str(cache.root() / "zig")
    local = os.environ.get("ZIG_LOCAL_CACHE_DIR") or folder
    env = {"ZIG_GLOBAL_CACHE_DIR": folder, "ZIG_LOCAL_CACHE_DIR": local}
    return Tool("zig", program, package_version("ziglang"), env)


def verilator() -> Tool:
    """Verilator, from `tilemac tools install` or else from PATH."""
    path, env = _locate("Verilator", "verilator"), {}
    # `verilator` is a Perl script that cannot cope with a space in its own path.
    home = path.resolve().parent.parent
    for root in (home / "share" / "verilator", home):
        if (home / "bin" / "verilator_bin").is_file() and (root / "include/verilated.h").is_file():
            path, env = home / "bin" / "verilator_bin", {"VERILATOR_ROOT": str(root)}
    return _checked("Verilator", path, env, "--version", OLDEST_VERILATOR)


def icarus() -> Tool:
    """Icarus Verilog's compiler, from `tilemac tools install` or else from PATH."""
    path = _locate("Icarus Verilog", "iverilog")
    if " " in str(path):
        raise BuildError(
            f"Icarus Verilog cannot run from a path with a space, and it is at {path}; "
            "set TILEMAC_CACHE to a path with none and run `tilemac tools install`"
        )
    return _checked("Icarus Verilog", path, {}, "-V", OLDEST_ICARUS)


def prefix() -> Path:
    """Where `tilemac tools install` puts its programs."""
    return cache.root() / "tools"


def search_path() -> str:
    """PATH with the installed tools first, for a program that looks for them by name."""
    folders = [str(prefix() / "bin")] if (prefix() / INSTALLED_MARK).exists() else []
    return os.pathsep.join([*folders, os.environ.get("PATH", os.defpath)])


def package_folder(module: str) -> Path:
    """The folder of a Python package, found without importing it."""
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise _missing_package(module)
    return Path(spec.origin).parent


@functools.cache
def package_version(distribution: str) -> str:
    """The installed version of a Python distribution."""
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        raise _missing_package(distribution) from None


def _missing_package(name: str) -> BuildError:
    return BuildError(missing_package_text(name))


def missing_package_text(name: str) -> str:
    """What to do about a package of the base install that is not there."""
    remedy = "add tilemac's [desktop] extra" if is_32_bit_arm() else "install tilemac again"
    return f"the Python package {name} is missing; {remedy} with pip"


def is_32_bit_arm() -> bool:
    """Whether pyproject.toml leaves out, here, the packages that a `uio:` device never uses."""
    return platform.machine().startswith("armv")


def _locate(name: str, program: str) -> Path:
    found = shutil.which(program, path=search_path())
    if found is None:
        raise BuildError(f"{name} was not found; run `tilemac tools install` to get it")
    return Path(found).absolute()


def _checked(name: str, path: Path, env: dict[str, str], version_flag: str, oldest: str) -> Tool:
    env = env | {"PATH": search_path()}
    version = _version(path, version_flag, env["PATH"], path.stat().st_mtime_ns)
    if version is None or _numbers(version) < _numbers(oldest):
        state = f"is version {version}" if version else "does not run"
        raise BuildError(
            f"{name} at {path} {state}, and tilemac needs {oldest} or later; "
            "run `tilemac tools install` to get it"
        )
    return Tool(name, path, version, env)


@functools.cache
def _version(path: Path, flag: str, search: str, _modified: int) -> str | None:
    try:
        text = process.run([path, flag], what=f"{path} {flag}", env={"PATH": search}, timeout=60)
    except BuildError:
        return None
    match = re.search(r"^(?:Verilator|Icarus Verilog version) (\d+\.\d+)", text, re.MULTILINE)
    return match[1] if match else None


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]
