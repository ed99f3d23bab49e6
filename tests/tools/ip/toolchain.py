"""An export, FuseSoC's build of it, and C programs under the sanitisers on top of that."""

import shutil
import sys
import tempfile
from pathlib import Path

from tilemac.cli.files import write_all
from tilemac.tools.config_text import parse_config
from tilemac.tools.ip import block, folder
from tilemac_build import cache, process, tools

HERE = Path(__file__).parent
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
SANITISERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
TARGETS = {
    "rv32i": ["-target", "riscv32-freestanding-none", "-mcpu=generic_rv32"],
    "rv32imc": ["-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+m+c"],
    "cortex-m0": ["-target", "thumb-freestanding-eabi", "-mcpu=cortex_m0"],
    "cortex-m4": ["-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m4+vfp4d16sp"],
    "x86-64": ["-target", "x86_64-freestanding-none"],
}
_LINKED = ["tilemac_bench.o", "verilated.o", "verilated_threads.o", "Vtilemac__ALL.a"]


def export(into, config="tiny"):
    write_all(into, folder.contents(block.block(parse_config(config))))
    return into


def cross_compile(source, target, *includes, output):
    options = [
        *TARGETS[target],
        *STRICT,
        "-Os",
        "-fno-sanitize=all",
        *(f"-I{it}" for it in includes),
    ]
    said = tools.zig().run(["cc", *options, "-c", source, "-o", output], what="compiling C")
    assert not said
    return output


def fusesoc(exported, target, work):
    """What it printed. It sees only a copy of the export, in a folder that was empty."""
    shutil.copytree(exported, work / "tilemac")
    command = [sys.executable, "-m", "fusesoc.main", "--cores-root=.", "run", f"--target={target}"]
    env = {"PATH": tools.search_path(), "PYTHONPATH": ""}
    env |= dict.fromkeys(["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(work / "home"))
    return process.run([*command, "tilemac"], what="FuseSoC", cwd=work, env=env)


class Simulator:
    """The `sim` target, built and run once for each state of the export."""

    def __init__(self, exported):
        self.exported = exported
        key = cache.digest(exported, tools.verilator().version, tools.package_version("fusesoc"))
        self._folder = cache.entry("fusesoc", key, self._build, label="FuseSoC's simulator")
        self.log = (self._folder / "log.txt").read_text()
        self._compiler = (self._folder / "compiler.txt").read_text().split()

    def _build(self, into):
        with tempfile.TemporaryDirectory() as scratch:
            (into / "log.txt").write_text(fusesoc(self.exported, "sim", Path(scratch)))
            [built] = Path(scratch).glob("build/*/sim")
            for name in _LINKED:
                shutil.copy(built / name, into)
            ask = ["make", "-s", "-f", "Vtilemac.mk", "--eval=which: ; @echo $(CXX)", "which"]
            (into / "compiler.txt").write_text(self._run(ask, built))

    def program(self, folder, *sources, options=()):
        """Build C files with the driver. It gives a function that runs them with some arguments."""
        includes = [f"-I{it}" for it in (folder, self.exported, self.exported / "examples")]
        sources = [*sources, *self.exported.glob("*.c")]
        as_c = [word for source in sources for word in ("-xc", source)]
        self._run([*self._compiler, *STRICT, *SANITISERS, *includes, *options, "-c", *as_c], folder)
        objects = [f"{Path(source).stem}.o" for source in sources]
        objects += [self._folder / name for name in _LINKED]
        self._run([*self._compiler, *SANITISERS, *objects, "-pthread", "-o", "program"], folder)
        return lambda *arguments: self._run([folder / "program", *arguments], folder)

    def _run(self, command, cwd):
        # The leak checker needs ptrace, which containers refuse, and nothing here allocates.
        env = {"PATH": tools.search_path(), "ASAN_OPTIONS": "detect_leaks=0", "MAKEFLAGS": ""}
        return process.run(command, what=Path(command[0]).name, cwd=cwd, env=env, timeout=800)
