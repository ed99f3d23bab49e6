"""The formats as the matrix unit sees them: their speed, and their order among each other."""

import re
from pathlib import Path

import numpy as np
import pytest

import tilemac as tm
from tests.formats.conftest import SMALL
from tilemac.tools.fpga import load_board
from tilemac.tools.fpga.estimate import ECP5, likely_resources
from tilemac_spec.commands import Load, Matmul, Scratchpad, Store, Unit
from tilemac_spec.encoding import encode
from tilemac_spec.formats import Format


def measure(device, a, b, **options):
    with device.profile() as profile:
        device.matmul(a, b, **options)
    assert profile.estimated_cycles == pytest.approx(profile.cycles, rel=0.15)
    return profile.cycles


def test_each_format_has_its_rate(sim):
    a, w = np.ones((64, 256), np.int8), np.ones((256, 48), np.int8)
    ideal = a.size * 48 / (SMALL.rows * SMALL.cols)
    assert ideal < measure(sim, a, w) < 1.06 * ideal
    assert ideal / 2 < measure(sim, a, tm.sparsify(w, prune=True)) < 0.55 * ideal
    assert 2 * ideal < measure(sim, a, w / 2, precision="bf16") < 2.06 * ideal
    wide = np.ones((256, 240), np.int8)
    assert measure(sim, a[0], tm.quantize(wide)) < 0.6 * measure(sim, a[0], wide)


@pytest.mark.parametrize("first", Format)
@pytest.mark.parametrize("second", Format)
def test_a_pass_may_start_on_any_row_of_the_one_before(sim, model, rng, first, second):
    """Float sums land late. All rows' results stay apart, so that none hides an earlier one."""
    operands = (rng.integers(0x3D, 0x42, 256) | rng.integers(0, 2, 256) << 7).astype(np.uint8)
    strides = {"weight_row_stride": 7, "weight_step_stride": 3, "activation_point_stride": 5}

    def matmul(format, row, points, steps=1, **more):
        depth = steps * format.step(SMALL.rows)
        places = {"activation": 0, "weight": 0, "accumulator": row, **strides}
        return Matmul(format=format, points=points, depth=depth, **places, **more)

    commands = [Load(target=Scratchpad(n), local=0, length=256, slot=0) for n in (0, 1)]
    commands[-1].signal = Unit.MATRIX
    cases = [(12, start) for start in range(12)] + [(points, 0) for points in range(1, 12)]
    for number, (points, start) in enumerate(cases):
        commands += [
            matmul(Format.BF16, 0, 16, wait=Unit.STORE if number else Unit.LOAD),
            matmul(first, 0, points, steps=3, accumulate=True),
            matmul(second, start, 1, accumulate=True),
            matmul(second, start, 4, accumulate=True, signal=Unit.STORE),
            Store(slot=1, offset=192 * number, accumulator=0, columns=3, rows=16, row_stride=12),
        ]
        commands[-1].wait = commands[-1].signal = Unit.MATRIX
    text = tm.disassemble(encode(commands))
    found, expected = np.zeros((2, len(cases), 16, 3), np.int32)
    sim.execute(text, buffer0=operands, buffer1=found)
    model.execute(text, buffer0=operands, buffer1=expected)
    assert expected.all()
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"rows": 5, "bf16": True}, "bf16 needs rows to be a multiple of 2, not 5"),
        ({"rows": 6, "sparse": True}, "sparse needs rows to be a multiple of 4, not 6"),
        ({"rows": 32, "weight_kib": 1, "sparse": True}, "two tiles of 64 x 16"),
    ],
)
def test_a_config_that_cannot_have_an_option(options, text):
    with pytest.raises(ValueError, match=text):
        tm.Config(**options)


def test_explain_says_that_it_draws_only_the_plain_array():
    with pytest.raises(ValueError, match="a Config without bf16"):
        tm.explain([1], [1], config=SMALL)


@pytest.mark.parametrize("option", ["int4", "sparse", "bf16"])
def test_the_estimate_of_area_adds_what_the_docs_measured(option):
    page = (Path(__file__).parents[2] / "docs" / "formats.md").read_text("utf-8")
    row = re.search(rf"`{option}` \| \+([\d,]+) .*?\| \+([\d,]+) ", page)
    boards = (
        load_board("ulx3s-85f", config=tm.Config(rows=8, cols=8, **{option: on}))
        for on in (False, True)
    )
    plain, more = (np.array(likely_resources(board, ECP5)[:2]) for board in boards)
    measured = [int(count.replace(",", "")) for count in row.groups()]
    np.testing.assert_allclose(more - plain, measured, rtol=0.05)


def test_the_estimate_of_the_board_with_a_float_lane_is_its_layouts():
    page = (Path(__file__).parents[2] / "docs" / "fpga.md").read_text("utf-8")
    counts = re.findall(r"^\| [^|]+ \| ([\d,]+) of [\d,]+ \|", page, re.M)
    measured = [int(count.replace(",", "")) for count in counts]
    likely = likely_resources(load_board("ulx3s-85f"), ECP5)
    np.testing.assert_allclose(likely[:2], measured[:2], rtol=0.1)
    assert list(likely[2:]) == measured[2:]
