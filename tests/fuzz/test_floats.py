"""The float lanes' RTL against the model on many values, and against the cycle estimate."""

import random

import numpy as np
import pytest

import tilemac as tm
from tests.fuzz.campaign import CONFIGS
from tests.fuzz.floats import CORNERS, float_bits
from tilemac.compiler.vector.timing import float_row_cycles, float_start_cycles
from tilemac_spec.encoding import decode
from tilemac_spec.floats import Function, Operation, Reduction

CONFIG = CONFIGS["floats"]
#: Two operands of so many values fit the scratchpad, with room left for their reductions.
COUNT = 96


@pytest.fixture(scope="module")
def devices():
    with tm.open("sim", config=CONFIG) as rtl, tm.open("model", config=CONFIG) as model:
        yield rtl, model


def values(blocks):
    """Blocks of two operands: every pair of corners, and then random values of like sizes."""
    rng, pairs = random.Random(0), np.stack(np.meshgrid(CORNERS, CORNERS)).reshape(2, -1)
    corners = np.resize(pairs.T, (-(-pairs.shape[1] // COUNT), COUNT, 2)).transpose(0, 2, 1)
    nears = rng.choices((127, 127, 127, 2, 64, 128, 190, 252), k=blocks)
    drawn = [[float_bits(rng, near) for _ in range(2 * COUNT)] for near in nears]
    return np.concatenate([corners.view("<u4"), np.array(drawn, "<u4").reshape(-1, 2, COUNT)])


VALUES = values(100)
A, B = "a=each(0)", f"each({4 * COUNT})"
STEPS = [
    *(f"{A} operation={operation.name} b={B} c=1.0" for operation in Operation),
    *(f"{A} function={function.name}" for function in Function),
    *(f"{A} {name}={B}" for name in "cde"),
    *(f"{A} result={result}" for result in ("int8", "int32")),
    "a=int32(0)",
]
OUT = f"columns={COUNT} slot=y offset=@"
WORK = [f"{step} {OUT}" for step in STEPS] + [
    f"a=each(0, {4 * columns}) columns={columns} rows={2 * COUNT // columns} result=none "
    f"reduction={reduction.name} reduced={8 * COUNT} reduced_stride=4\n"
    f"floatvector a=each({8 * COUNT}) columns={2 * COUNT // columns} slot=y offset=@"
    for reduction in list(Reduction)[1:]
    for columns in (3, 32)
]


@pytest.mark.parametrize("work", WORK, ids=lambda work: work.split(" slot")[0].split("\n")[0])
def test_the_rtl_gives_the_models_bits(devices, work):
    lines = [".buffer x, y"]
    for block in range(len(VALUES)):
        lines += [
            f"load slot=x target=parameter local=0 length={8 * COUNT} offset={8 * COUNT * block} "
            f"signal=store {'wait=store' * bool(block)}",
            f"floatvector wait=load {work.replace('@', str(4 * COUNT * block))} signal=load",
        ]
    found, wanted = np.zeros((2, len(VALUES), COUNT), "<u4")
    for device, y in zip(devices, (found, wanted), strict=True):
        device.execute("\n".join(lines), x=VALUES, y=y)
    assert wanted.any()
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    "fields",
    [
        "a=each(0)",
        "a=column b=row(0) c=each(0) d=each(0) e=each(0) function=exp2",
        "a=sums(0) c=row(0) result=int8",
        "a=1 operation=less b=each(0) function=remainder",
        "a=1 operation=select b=1 c=1 function=abs",
        "a=each(0) reduction=sum reduced=400",
        "a=each(0) reduction=max reduced=400 result=none",
        "a=each(0) reduction=max reduced=400 result=int8",
    ],
)
def test_a_command_takes_the_cycles_that_the_estimate_gives_it(devices, fields):
    line = f"floatvector columns=7 rows=5 to_scratchpad=true offset=512 {fields}\n"
    cycles = []
    for count in 2, 3:
        with devices[0].profile() as profile:
            devices[0].execute(line * count)
        cycles.append(profile.counters["engine_cycles"])
    command = decode(tm.assemble(line))
    wanted = float_start_cycles(command, CONFIG) + 5 * float_row_cycles(command, CONFIG)
    assert cycles[1] - cycles[0] == wanted
