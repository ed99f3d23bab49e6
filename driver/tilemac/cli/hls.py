"""`tilemac hls`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from . import files, report
from .options import JsonOption


def hls(
    target: Annotated[
        str, typer.Argument(metavar="FILE:FUNCTION", help="A function marked with @hls.function.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder.")],
    cosim: Annotated[
        bool, typer.Option("--cosim", help="Check the Verilog against the Python, under cocotb.")
    ] = False,
    synth: Annotated[
        bool, typer.Option("--synth", help="Measure its size and Fmax on an ECP5.")
    ] = False,
    clock: Annotated[
        float | None,
        typer.Option("--clock", metavar="MHZ", help="The target clock, if not the function's own."),
    ] = None,
    calls: Annotated[
        int | None, typer.Option("--calls", min=1, help="Calls with stalls, for --cosim.")
    ] = None,
    vectors: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.npz|FILE:FUNCTION", help="Your own data for --cosim, in place of random."
        ),
    ] = None,
    vcd: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep --cosim's waveform.")
    ] = None,
    seed: Annotated[
        int, typer.Option("--seed", min=0, help="The seed of --cosim's data and --synth's layout.")
    ] = 1,
    as_json: JsonOption = False,
) -> None:
    """Compile a Python function to Verilog, and report its speed, operators and schedule."""
    from ..tools.hls import loading, picture

    folder = output.expanduser()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, and --output needs a folder")
    if vectors and calls:
        raise ValueError("--vectors decides the number of calls, so leave out --calls")
    if vcd and (vcd := vcd.expanduser()).is_dir():
        raise ValueError(f"{vcd} is a folder, and --vcd needs a file")
    # One source may have several sets of directives, so the module gets the name that was typed.
    name = target.rpartition(":")[2].strip()
    function = loading.load_function(target).with_directives(name=name)
    design = (function if clock is None else function.with_directives(clock_mhz=clock)).compile()
    verilog, result = design.verilog(), design.report()
    folder.mkdir(parents=True, exist_ok=True)
    names = [f"{function.name}.v", "schedule.svg", "report.txt", "report.json"]
    result["files"] = names

    def write() -> str:
        text = f"{_describe(result)}\n\n{picture.as_text(result['schedule'])}"
        svg = picture.as_svg(result["schedule"])
        contents = [verilog, svg, text + "\n", json.dumps(result, indent=2) + "\n"]
        for file_name, content in zip(names, contents, strict=True):
            with files.replacing(folder / file_name) as file:
                file.write(content.encode())
        return text

    write()  # If a check below fails, the Verilog is there to look at.
    if cosim or vectors or vcd:
        from ..tools.hls.cosim import cosimulate
        from ..tools.hls.vectors import load_vectors

        own = load_vectors(vectors, design) if vectors else None
        if vcd:
            vcd.parent.mkdir(parents=True, exist_ok=True)
        result["cosim"] = cosimulate(design, verilog, calls=calls, seed=seed, vectors=own, vcd=vcd)
    if synth:
        from ..tools.hls import synthesis

        size, mhz = synthesis.size(design.component(), function.name), result["clock_mhz"]
        speed = synthesis.speed(design.component(), function.name, size, clock_mhz=mhz, seed=seed)
        result["synth"] = size._asdict() | speed
    report.show(result, f"{write()}\n\nWrote {', '.join(names)} to {folder}", as_json)


def _describe(result: dict[str, Any]) -> str:
    clock = f"{result['clock_mhz']:g} MHz; by estimate it reaches {result['estimated_mhz']:g}"
    if result["estimated_mhz"] < result["clock_mhz"]:
        clock += ", since one operation takes longer than a cycle"
    rows = [
        ("module", result["name"]),
        (
            "II",
            _count(result["ii"], "cycle") + ", that of its slowest stage" * ("stages" in result),
        ),
        ("latency", "at most " * (not result["exact"]) + _count(result["latency"], "cycle")),
        ("multipliers", result["multipliers"]),
        ("target clock", clock),
    ]
    if found := result.get("cosim"):
        figures = {"II": found["ii"], "latency": found["latency"]}
        measured = " and ".join(f"{name} {value:,.10g}" for name, value in figures.items() if value)
        measured = measured and f"; measured {measured}"
        rows.append(("co-simulation", f"{found['calls']:,} calls equal the Python{measured}"))
        if silent := ", ".join(found["silent_outputs"]):
            rows.append(("not checked", f"{silent}: these data never write it; give --vectors"))
        if shallow := found.get("shallow_fifos"):
            rows.append(("too shallow", f"{', '.join(shallow)}: full at times, which costs cycles"))
    if found := result.get("synth"):
        kinds = {"luts": "LUT", "flip_flops": "flip-flop", "multipliers": "multiplier"}
        counts = [
            _count(found[k], noun) for k, noun in (kinds | {"block_rams": "block RAM"}).items()
        ]
        rows.append(("size", ", ".join(counts)))
        rows.append(("Fmax", f"{found['fmax_mhz']:g} MHz on {found['part']}, seed {found['seed']}"))
    tables = [report.table(rows)]
    for heading, items, keys in (
        ("port", result["ports"], ("name", "direction", "type", "lanes", "beats")),
        ("stage", result.get("stages"), ("name", "ii", "latency", "multipliers")),
        ("FIFO", result.get("fifos"), ("name", "from", "to", "depth", "bits")),
        ("operator", result["operators"], ("kind", "operations", "operators", "bits")),
        ("memory", result["memories"], ("name", "kind", "count", "words", "bits")),
    ):
        if items:
            body = [["-" if item[key] is None else item[key] for key in keys] for item in items]
            tables.append(report.table([(heading, *keys[1:]), *body]))
    return "\n\n".join(filter(None, [*tables, "\n".join(_notes(result))]))


def _notes(result: dict[str, Any]) -> Iterator[str]:
    for loop in result["unrolled"]:
        yield (
            f"`{loop['name']}` (line {loop['line']}) is unrolled into {loop['copies']:,} copies, "
            f"for the II of {loop['ii']:,} of `{loop['inside']}`."
        )
    for memory in result["memories"]:
        if "reason" in memory:
            yield (
                f"{memory['name']!r} needs a RAM, since {memory['reason']}. What would avoid it: "
                f"{memory['remedy']}."
            )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
