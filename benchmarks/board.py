"""`make bench-board`: models on `sim?board=ulx3s-85f`, into the tables of docs/boards.md.

Name some of them, such as `cifar10` or `pythia`, to measure only their rows. Each result must equal
that of the `model` device with the `default` Config, or with `transformer`.
"""

import argparse
import gc
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tilemac as tm
from tilemac.runtime.device import launcher_of
from tilemac.tools.link_time import CallLog, Calls

from .run import markdown, replace_section, write_section

ROOT = Path(__file__).parents[1]
PAGE, SHARED = ROOT / "docs" / "boards.md", ROOT.parent / "shared"
URI = "sim?board=ulx3s-85f"
_PYTHIA, _RESNET, _PROMPT = "EleutherAI/pythia-14m", "timm/resnet18.a1_in1k", "Once upon a time"


class Work(NamedTuple):
    label: str
    #: A file in ../shared, or a name on Hugging Face.
    source: str
    target: str


WORKS = {
    "cifar10": Work("ResNet for CIFAR-10", "mlperf-tiny/cifar10/model.tflite", "2.0 ms"),
    "wake_words": Work("Visual wake words", "models/wake_words_int8.tflite", "10 ms"),
    "mobilenet": Work("MobileNetV2 0.35, 160 x 160", "models/mobilenet_v2_int8.tflite", "60 ms"),
    "resnet18": Work("ResNet-18", _RESNET, "250 ms"),
    "pythia": Work("pythia-14m, a token", _PYTHIA, "13 a second, at 1 ms"),
}


class Measured(NamedTuple):
    """The cycles of a later run, and the calls of that, of the first, and of a new process's."""

    cycles: int
    later: Calls
    first: Calls
    again: Calls


def forget_everything(device: tm.Device) -> None:
    """Leave the host as a new process would find it, and the board's memory as it is."""
    gc.collect()
    with (launcher := launcher_of(device)).using():
        launcher.memory.evict_all()


def network(path: Path, device: tm.Device, log: CallLog) -> Measured:
    reference = tm.load_model(path, device="model")
    rng, [port] = np.random.default_rng(0), reference.inputs
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    values = rng.normal(size=shape) if port.dtype.kind == "f" else rng.integers(0, 256, shape)
    inputs = {port.name: values.astype(port.dtype)}
    wanted, runs = reference.run(inputs), []
    for _ in range(2):
        net = tm.load_model(path, device=device)
        with log.noting() as calls:
            np.testing.assert_equal(net.run(inputs), wanted)
        runs.append(calls)
        if len(runs) == 1:
            del net
            forget_everything(device)
    with device.profile() as profile, log.noting() as later:
        np.testing.assert_equal(net.run(inputs), wanted)
    assert profile.cycles is not None and profile.submissions == 1
    return Measured(profile.cycles, later, *runs)


def language_model(device: tm.Device, log: CallLog) -> Measured:
    with tm.open("model", config="transformer") as reference:
        wanted = list(tm.load_language_model(_PYTHIA, device=reference).generate(_PROMPT, 3))

    def first_token() -> tuple[Iterator[str], Calls]:
        pieces = tm.load_language_model(_PYTHIA, device=device).generate(_PROMPT, 3)
        with log.noting() as calls:
            assert next(pieces) == wanted[0]
        return pieces, calls

    first = first_token()[1]
    forget_everything(device)
    pieces, again = first_token()
    assert next(pieces) == wanted[1]
    with device.profile() as profile, log.noting() as later:
        assert next(pieces) == wanted[2]
    assert profile.cycles is not None and profile.submissions == 1
    return Measured(profile.cycles, later, first, again)


def measure(work: Work) -> dict[str, tuple[list[str], list[str]]]:
    """For each table, its headings and this work's row."""
    with (log := CallLog()).opening():
        device = tm.open(URI)
    with device, tempfile.TemporaryDirectory() as folder:
        if work.source == _PYTHIA:
            found = language_model(device, log)
        elif work.source == _RESNET:
            from examples import onnx_resnet

            found = network(onnx_resnet.quantised(_RESNET, folder), device, log)
        else:
            found = network(SHARED / work.source, device, log)
        mhz = device.info()["clock_mhz"]
    later, first, again = map(log.times, found[1:])
    rates = [work.label, f"{found.cycles:,}", f"{found.cycles / mhz / 1000:.2f} ms", work.target]
    rates += [f"{1 / seconds:.1f}" for seconds in later.values()]
    starts = [work.label, *(f"{first[link]:.2f} s, then {again[link]:.2f} s" for link in first)]
    links = [name[0].upper() + name[1:] for name in later]
    return {
        "rates": (["Work", "Cycles", f"At {mhz:g} MHz", "Target", *links], rates),
        "starts": (["Work", *links], starts),
    }


def sdram() -> str:
    """A table of one long transfer each way, as shares of the chip's two bytes a cycle."""
    x, rows = np.zeros(128 * 4096, np.int8), []
    commands = {"A load": "load target=weight local=0 length=4096"}
    commands |= {"A store": "store accumulator=0 columns=1024"}
    with tm.open(URI) as device:
        for label, command in commands.items():
            with device.profile() as profile:
                device.execute(f".buffer x\n{command} slot=x rows=128 row_stride=4096", x=x)
            assert profile.cycles is not None
            rows.append([label, f"{profile.cycles:,}", f"{x.nbytes / 2 / profile.cycles:.1%}"])
    return markdown(["512 KiB", "Cycles", "Of the peak"], rows)


def with_row(page: str, table: str, headings: list[str], row: list[str]) -> str:
    """The page with this row in place of that of the same label."""
    found = re.search(f"<!-- bench:{table} -->\n(.*?)<!-- /bench -->", page, re.DOTALL)
    assert found is not None
    rows = [line[2:-2].split(" | ") for line in found[1].splitlines()[2:]]
    by_label = {it[0]: it for it in (*rows, row)}
    ordered = [by_label[work.label] for work in WORKS.values() if work.label in by_label]
    return replace_section(page, table, markdown(headings, ordered))


def main() -> None:
    """Each row is written once it is measured. A model that is not in ../shared is left out."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORKS))
    names = parser.parse_args().names or list(WORKS)
    if unknown := [name for name in names if name not in WORKS]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(WORKS)}")
    print(rates := sdram())
    write_section(PAGE.with_name("architecture.md"), "sdram", rates)
    for work in map(WORKS.__getitem__, names):
        if work.source.endswith(".tflite") and not (SHARED / work.source).exists():
            continue
        tables, page = measure(work), PAGE.read_text(encoding="utf-8")
        for table, (headings, row) in tables.items():
            print(*row, sep="  ", flush=True)
            page = with_row(page, table, headings, row)
        PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
