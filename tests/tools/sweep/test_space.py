"""The sweep's file, as people write and save it."""

import re

import pytest

from tilemac.tools.config_text import parse_config
from tilemac.tools.sweep.space import File, Product, read_space
from tilemac_spec.config import Config

#: Version 1 of the format, with every key. It must always open.
SAMPLE = """\
version = 1
board = "tang-primer-20k"
cycles = "rtl"
area = "synthesis"
workloads = [
    "8x16x32", [1, 2, 3], "nets/kws.tflite",
    { name = "côté", shape = "4, 5, 6", format = "bf16" },
]

[[configs]]
preset = "tiny"
rows = [4, 8]
bus_bits = 64
sparse = [false, true]

[[configs]]
name = "big"
cols = [32]
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **how):
        (tmp_path / "nets").mkdir(exist_ok=True)
        (tmp_path / "nets" / "kws.tflite").write_bytes(b"weights")
        (tmp_path / "space.toml").write_text(text, **{"encoding": "utf-8"} | how)
        return read_space(tmp_path / "space.toml")

    return read


def test_the_sample(read):
    space = read(SAMPLE)
    assert (space.board, space.cycles, space.area) == ("tang-primer-20k", "rtl", "synthesis")
    assert {load.name: load.what for load in space.workloads} == {
        "8x16x32": Product((8, 16, 32)),
        "1x2x3": Product((1, 2, 3)),
        "kws.tflite": File("kws.tflite", b"weights"),
        "côté": Product((4, 5, 6), "bf16"),
    }
    *grid, big = space.designs
    assert [design.name for design in grid] == [
        f"tiny,bus_bits=64,rows={rows},sparse={sparse}" for rows in (4, 8) for sparse in (0, 1)
    ]
    assert all(parse_config(design.name) == Config(**design.parameters) for design in grid)
    assert (big.name, Config(**big.parameters)) == ("big", Config(cols=32))


def test_notepads_line_ends_and_mark_change_nothing(read):
    assert read(SAMPLE, encoding="utf-8-sig", newline="\r\n") == read(SAMPLE)


def test_the_least_file(read):
    space = read('workloads = "4x4x4"\nconfigs = ["tiny", "large"]')
    assert (space.board, space.cycles, space.area) == ("ulx3s-85f", "estimate", "estimate")
    assert [design.name for design in space.designs] == ["tiny", "large"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("workloads", "worklaods", "unknown key 'worklaods'; the nearest is 'workloads'"),
        ("bus_bits", "BusBits", "configs has an unknown key 'BusBits'; the nearest is 'bus_bits'"),
        ("shape =", "shapes =", "unknown key 'shapes'; the nearest is 'shape'"),
        ("cols = [32]", 'board = "x"', "move it above the first [heading]"),
        ("version = 1", "rows = 4", "move it under [configs]"),
        ("version = 1", "version = 2", "version 1, not 2"),
        ('"rtl"', '"verilog"', "cycles must be one of estimate, rtl, not 'verilog'"),
        ('"tiny"', '"tin"', "preset must be one of tiny, "),
        ("[4, 8]", '[2, "4"]', "rows takes whole numbers, not '4'"),
        ("[4, 8]", "[]", "rows needs at least one value"),
        ("[4, 8]", "[4, 4]", "2 configs are called 'tiny,bus_bits=64,rows=4,sparse=0'"),
        ("[4, 8]", str(list(range(20_000))), "160,004 points"),
        ("[false, true]", "[0, 1]", "sparse takes true or false, not 0"),
        ("8x16x32", "8x16", "a shape is three sizes"),
        ("kws.tflite", "absent.onnx", "absent.onnx: No such file"),
        ("kws.tflite", "kws.pt", "ends in .onnx or .tflite"),
        ('"big"', r'"a\u001b[2J"', "name must be one line of text"),
        ('area = "synthesis"', "area = synthesis", "not valid TOML: Invalid value (at line 4"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named(read, old, new, message):
    with pytest.raises(ValueError, match=rf"space\.toml.*{re.escape(message)}"):
        read(SAMPLE.replace(old, new))


def test_another_encoding_is_named(read):
    with pytest.raises(ValueError, match="save it as UTF-8"):
        read(SAMPLE, encoding="utf-16")
