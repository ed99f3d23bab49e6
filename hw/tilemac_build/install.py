"""Installing Verilator and Icarus from conda-forge into the cache. It needs no conda."""

import asyncio
import importlib.util
import os
import shutil
import sys
from pathlib import Path

from . import BuildError, cache, process, progress, tools

PACKAGES = [f"verilator >={tools.OLDEST_VERILATOR}", f"iverilog >={tools.OLDEST_ICARUS}"]


def install() -> bool:
    """Install the tools unless they are installed and work. Return whether anything was done."""
    prefix = tools.prefix()
    if _is_installed():
        return False
    if importlib.util.find_spec("rattler") is None:
        raise BuildError(
            "installing the tools needs py-rattler, which 32-bit Arm does not have; put your "
            "system's Verilator and Icarus Verilog on PATH"
        )
    with cache.explain_os_errors(), cache.lock(prefix, waiting_for="the tools"):
        if _is_installed():
            return False
        # Conda packages hold their own absolute path, so they cannot be renamed into place.
        (prefix / tools.INSTALLED_MARK).unlink(missing_ok=True)
        shutil.rmtree(prefix, ignore_errors=True)
        with progress.task("Installing Verilator and Icarus Verilog"):
            what = "installing Verilator and Icarus Verilog from conda-forge"
            process.run(process.python(__name__, prefix), what=what)
        (prefix / tools.INSTALLED_MARK).touch()
    return True


def _is_installed() -> bool:
    try:
        found = [tools.verilator(), tools.icarus()]
    except BuildError:
        return False
    return all(tool.path.resolve().is_relative_to(tools.prefix().resolve()) for tool in found)


async def _download(prefix: Path) -> None:
    import rattler

    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=machine)
    await rattler.install(records, prefix, execute_link_scripts=False, show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(_download(Path(sys.argv[1])))
    except Exception as error:  # rattler's errors share no base class.
        print(f"{error}\nCheck the network, or put both programs on PATH yourself.", flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads can crash an interpreter that shuts down under them.
