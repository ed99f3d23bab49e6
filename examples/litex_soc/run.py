"""Build the SoC and its program, simulate them, and compare the outputs with LiteRT's.

    python run.py MODEL.tflite [INPUT ...] [--config tiny] [--output build/soc]

The model has one input and one output, both of integers. Each INPUT holds one input's raw bytes,
and with none there are two of noise. Python only builds and compares: the simulator is a program of
its own, in which the CPU boots tilemac and runs the model.
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from elftools.elf.elffile import ELFFile

from tilemac_build import BuildError, cache, process, tools

HERE = Path(__file__).resolve().parent
#: The cycles allowed for the boot, and for each run as a multiple of the compiler's estimate.
BOOT_CYCLES, SLOWDOWN = 1_000_000, 100


def tilemac(*arguments):
    command = process.python("tilemac", *arguments, "--json")
    text = process.run(command, what=f"tilemac {arguments[0]}")
    return json.loads(text[text.index("{\n") :])


def build_simulator(folder):
    """Verilator's model of the SoC. It is kept in tilemac's cache, since no program is in it."""
    verilator = tools.verilator()
    sources = [Path(line) for line in (folder / "sources.txt").read_text().splitlines()]
    sources += [folder / "soc.v", HERE / "simulator.cpp"]

    def build(into):
        # Verilator's makefiles cannot work under a path with a space.
        with tempfile.TemporaryDirectory() as scratch:
            names = [Path(shutil.copy(source, scratch)).name for source in sources]
            options = ["--cc", "--exe", "--build", "--top-module", "soc", "--no-timing"]
            options += ["-Wno-fatal", "-Wno-lint", "-Wno-style", "--x-initial", "0"]
            options += ["--x-assign", "0", "--output-split-cfuncs", "3000", "-MAKEFLAGS"]
            options += ["OPT_FAST=-O1 OPT_GLOBAL=-O0 VM_PARALLEL_BUILDS=0"]
            verilator.run([*options, *names], what="building the simulator", cwd=Path(scratch))
            shutil.copy(Path(scratch, "obj_dir", "Vsoc"), into)

    # LiteX's comments have the date in them.
    texts = [re.sub(rb"//.*", b"", source.read_bytes()) for source in sources]
    key = cache.digest(*texts, str(verilator.path), verilator.version)
    return cache.entry("soc", key, build, label="the example SoC's simulator") / "Vsoc"


def build_program(folder, inputs):
    """Compile main.c with the driver, the model and the inputs, into the memories' files."""
    numbers = ",".join(map(str, b"".join(values.tobytes() for values in inputs)))
    (folder / "inputs.c").write_text(
        f"const unsigned input_count = {len(inputs)};\n"
        f"const unsigned char inputs[] __attribute__((aligned(4))) = {{{numbers}}};\n"
    )
    script = (HERE / "link.ld").read_text()
    regions = (folder / "regions.ld").read_text()
    (folder / "link.ld").write_text(script.replace("INCLUDE regions.ld", regions))
    driver = [folder / "ip" / f"tilemac_{name}.c" for name in ("driver", "model", "firmware")]
    options = ["-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+zicsr", "-std=c99"]
    options += ["-Os", "-Wall", "-Wextra", "-Werror", "-fno-sanitize=all"]
    # With relative paths, zig's cache would take another folder's net.h for this one's.
    options += [f"-I{folder}", f"-I{folder / 'ip'}", "-T", folder / "link.ld"]
    sources = [HERE / "start.S", HERE / "main.c", folder / "net.c", folder / "inputs.c", *driver]
    arguments = ["cc", *options, *sources, "-o", "program.elf"]
    tools.zig().run(arguments, what="compiling the program", cwd=folder)

    with (folder / "program.elf").open("rb") as file:
        elf = ELFFile(file)
        for section, memory in (".text", "rom"), (".data", "main_ram"):
            data = elf.get_section_by_name(section).data()
            words = np.frombuffer(data + bytes(-len(data) % 4), "<u4")
            (folder / f"soc_{memory}.init").write_text("".join(f"{word:08x}\n" for word in words))


def read_inputs(paths, port):
    dtype, size = np.dtype(port["dtype"]), int(np.prod(port["shape"]))
    noise = np.random.default_rng(0).bytes
    contents = [path.read_bytes() for path in paths] or [noise(size * dtype.itemsize) for _ in "ab"]
    for path, data in zip(paths, contents, strict=False):
        if len(data) != size * dtype.itemsize:
            raise ValueError(f"{path} has {len(data)} bytes, and the model takes {size} of {dtype}")
    return [np.frombuffer(data, dtype).reshape(port["shape"]) for data in contents]


def litert(model, inputs):
    """The output for each input in turn, from LiteRT's reference kernels."""
    kernels = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(str(model), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    [source], [result] = interpreter.get_input_details(), interpreter.get_output_details()
    if source["dtype"] == np.float32 or result["dtype"] == np.float32:
        raise ValueError(f"this example takes a model of integers, and {model} has floats")
    for values in inputs:
        interpreter.set_tensor(source["index"], values)
        interpreter.invoke()
        yield interpreter.get_tensor(result["index"])


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path, nargs="*")
    parser.add_argument("--config", default="tiny")
    parser.add_argument("--output", type=Path, default=Path("build/soc"))
    options = parser.parse_args(arguments)
    folder, config = options.output.resolve(), f"--config={options.config}"

    net = tilemac("compile", options.model, config, "--emit=c", "--name=net", "-o", folder)
    if len(net["inputs"]) != 1 or len(net["outputs"]) != 1:
        raise ValueError(f"this example takes one input and one output, unlike {options.model}")
    inputs = read_inputs(options.inputs, net["inputs"][0])
    expected = list(litert(options.model, inputs))

    tilemac("verilog", config, "-o", folder / "ip")
    process.run([sys.executable, HERE / "soc.py", folder / "ip", folder], what="generating the SoC")
    build_program(folder, inputs)
    simulator = build_simulator(folder)
    most = BOOT_CYCLES + len(inputs) * SLOWDOWN * (net["estimated_cycles"] + inputs[0].nbytes)
    uart = process.run([simulator, str(most)], what="the simulation", cwd=folder)

    runs = re.findall(r"^cycles (\w+) output (\w+)$", uart, re.MULTILINE)
    names = [path.name for path in options.inputs] or ["noise"] * len(inputs)
    wrong = 0
    for name, theirs, (cycles, output) in zip(names, expected, runs, strict=True):
        ours = np.frombuffer(bytes.fromhex(output), theirs.dtype)
        wrong += (differing := np.count_nonzero(ours != theirs.ravel()))
        verdict = f"{differing} of {ours.size} differ from" if differing else "the same bytes as"
        print(f"{name}: {int(cycles, 16):,} cycles, largest at {ours.argmax()}, {verdict} LiteRT")
    return int(wrong > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BuildError, ValueError, OSError) as error:
        sys.exit(f"error: {error}")
