import json
from xml.etree import ElementTree

import numpy as np
import pytest

import tilemac as tm
from tilemac.tools.bench.measure import check
from tilemac.tools.bench.shapes import GROUPS, Shape, parse_shapes, random_shapes
from tilemac_spec.config import Config

SIM = "--device", "sim", "--config", "tiny"


def test_the_bound_is_that_of_the_busiest_resource():
    assert Shape(256, 256, 256).bound(Config()) == 65_536
    assert Shape(1, 256, 256).bound(Config()) == 16 + 4096
    assert Shape(256, 256, 1).bound(Config()) == 16_384
    assert Shape(35, 700, 17).padded(Config()) == (35, 704, 32)


def test_random_shapes_are_repeatable_and_of_the_length_asked_for():
    shapes = random_shapes(20, 5, 1000, 2000)
    assert shapes == random_shapes(20, 5, 1000, 2000) != random_shapes(20, 6, 1000, 2000)
    assert all(1000 <= shape.padded(Config()).bound(Config()) <= 2000 for shape in shapes)


@pytest.mark.parametrize("word", ["3x4x5", " 3X4X5 ", "3,4,5", "(3, 4, 5)", "3 \u00d7 4 \u00d7 5"])
def test_a_shape_can_be_typed_in_several_ways(word):
    assert parse_shapes([word]) == [("given", (3, 4, 5))]


def test_a_group_stands_for_its_shapes():
    assert [shape for _, shape in parse_shapes(["GPT2"])] == GROUPS["gpt2"]


def test_json_holds_counted_cycles(cli):
    run = cli("bench", "9x10x11", "--json", *SIM)
    (product,) = json.loads(run.out)["products"]
    assert (product["m"], product["n"], product["k"], product["macs"]) == (9, 10, 11, 990)
    assert product["cycles"] == product["counters"]["cycles"] > 990 / 16
    assert product["utilization"] == 990 / 16 / product["cycles"]
    assert product["share_of_bound"] == 90 / product["cycles"]
    assert product["bytes_written"] == 360


def test_the_model_reports_only_an_estimate(cli):
    text = cli("bench", "9x10x11", "--device", "model").out
    assert "Estimated cycles" in text and "Utilisation" not in text
    run = cli("bench", "9x10x11", "--device", "model", "--json")
    assert json.loads(run.out)["products"][0]["cycles"] is None


def test_a_plot(cli, tmp_path):
    run = cli("bench", "8x8x8", "30x2x40", "--plot", tmp_path / "roof line.SVG", *SIM)
    assert run.status == 0 and "30x2x40" in run.out
    words = "".join(ElementTree.parse(tmp_path / "roof line.SVG").getroot().itertext())
    assert "int8 products on a 4 x 4 array" in words and "8x8x8" in words


@pytest.mark.parametrize(
    ("shape", "name", "message"),
    [
        ("8x8", "plot.svg", "'8x8' is neither a shape"),
        ("8x0x8", "plot.svg", "sizes above 0"),
        ("99999999999x1x99999999999", "plot.svg", "99999999999x1x99999999999"),
        ("8x8x8", "plot.txt", "must end in one of .svg, .png, .pdf"),
        ("8x8x8", "plot.svg", "counts no cycles to plot"),
    ],
)
def test_bad_input_names_the_cause_and_keeps_the_file(cli, tmp_path, shape, name, message):
    (tmp_path / name).write_text("kept")
    run = cli("bench", shape, "--plot", tmp_path / name, "--device", "model")
    assert run.status == 1 and message in run.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_a_wrong_product_is_not_reported():
    a = np.ones((2, 2), np.int8)
    with tm.open("model") as device, pytest.raises(tm.TilemacError, match="got 1 elements"):
        check(device, a, a, np.array([[2, 2], [2, 3]]))
