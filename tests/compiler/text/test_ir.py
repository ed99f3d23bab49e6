"""The tile IR's printer, its parser, and the dump after each pass."""

import dataclasses
import random
import re

import pytest

import tilemac as tm
from tests.compiler.text.mutations import as_typed, mutated
from tilemac.compiler.executable import Role, Slot
from tilemac.compiler.passes.lower import lower
from tilemac.compiler.tile import ir
from tilemac.compiler.tile.builder import Kernel
from tilemac.compiler.tile.ir import Type, View
from tilemac.compiler.tile.parser import parse_kernel
from tilemac.compiler.tile.printer import kernel_text
from tilemac.compiler.tile.reader import read_text
from tilemac.compiler.tile.windows import Window
from tilemac.compiler.vector.arithmetic import Arithmetic
from tilemac_spec.config import PRESETS
from tilemac_spec.custom import UnitSpec
from tilemac_spec.vector import Combine, Rounding

#: Version 1, with every field of every operation. It must always parse to `sample()`.
SAMPLE = """\
.version 1
.buffer x=0 5x6x3xu8
.buffer w=1 18x4xi8
.buffer scales=2 3x4xi32
.buffer out=3 4x4x8xi32
.buffer lookup=7 256xi8
.unit twice, inputs=1, input_bits=8, input_signed=true, outputs=1, output_bits=9, \
output_signed=false, hash=77

%0 = load x[0, 5x6x3xu8, pitch 3, plane pitch 18], padding=((1, 0), (0, 2)), value=200
%1 = load w[0, 18x4xi8, pitch 4]
%2 = dot %0, %1, taps=(3, 2), stride=(1, 2), a_zero=200, b_zero=-1
%2 += dot %0, %1, taps=(2, 3), dilation=(2, 2)
%4 = load scales[0, 1x4xi32, pitch 16]
store out[0, 4x4x4xi32, pitch 32, plane pitch 128], %2 + %4
%6 = fill 1x4xi8, -7
%7 = load lookup[0, 1x256xi8, pitch 256]
%8 = map i16 %2, second=%6, bias=%4, multipliers=%4, shifts=%4, table=%7, combine=max, \
rounding=half_even, low=-5, unit=twice
%9 = map i32 %8, taps=(2, 2), output_shift=2
store out[16, 3x3x4xi32, pitch 32, plane pitch 128], %9
%11 = map i32 %4, transpose=true
store out[0, 4x1xi32, pitch 32], %11
"""
#: Version 1 again, with what writes in place, and the float lanes.
FLOATS = """\
%0 = load slot0[0, 8x4xi8, pitch 4], transpose=true
%1 = empty 8x4xi8
%1 := load slot0[0, 8x4xi8, pitch 4]
%3 = empty 4x4xi32, sums=true
%3 := dot %0, %1
%5 = empty 4x1xf32
%6 = float f32 %3, operation=max, b=0.5, c=same, function=exp2, d=-inf, e=constant(0xffc00001)
float %6, reduction=arg_max, reduced=%5
%6[2, 4x2xf32, pitch 4, plane pitch 16] := float column, e=%5
%9 = float i8 column, shape=(2, 1, 3)"""
#: And the depthwise dot, on a tile that a fill and a map write in place.
DEPTHWISE = """\
%0 = load slot0[0, 3x1x4xi8, pitch 4, plane pitch 4]
%1 = load slot1[0, 4x4xi8, pitch 4]
%2 = empty 3x2x4xi8
%2[0, 3x1x4xi8, pitch 4, plane pitch 8] := fill -3
%2[4, 3x1x4xi8, pitch 4, plane pitch 8] := map %0, low=0
%5 = dot %2, %1, taps=(2, 2), depthwise=true
store slot2[0, 2x1x4xi32, pitch 16, plane pitch 16], %5"""
TYPES = {"input_bits": 8, "input_signed": True, "output_bits": 9, "output_signed": False}
TWICE = UnitSpec(name="twice", inputs=1, outputs=1, hash=77, **TYPES)
CONFIG = dataclasses.replace(PRESETS["tiny"], units=(TWICE,))


def sample():
    k = Kernel()
    x = k.load(View(0, 0, 6, 3, 3, Type.UINT8, 5, 18), ((1, 0), (0, 2)), 200)
    w = k.load(View(1, 0, 18, 4, 4, Type.INT8))
    sums = k.dot(x, w, window=Window((3, 2), (1, 2)), a_zero=200, b_zero=-1)
    k.dot(x, w, sums, window=Window((2, 3), dilation=(2, 2)))
    row = k.load(View(2, 0, 1, 4, 16, Type.INT32))
    k.store(View(3, 0, 4, 4, 32, Type.INT32, 4, 128), sums, row)
    second, table = k.fill(1, 4, Type.INT8, -7), k.load(View(7, 0, 1, 256, 256, Type.INT8))
    arithmetic = Arithmetic(combine=Combine.MAX, rounding=Rounding.HALF_EVEN, low=-5)
    rows = {"bias": row, "multipliers": row, "shifts": row, "table": table}
    y = k.map(sums, second, type=Type.INT16, arithmetic=arithmetic, unit=TWICE, **rows)
    y = k.map(y, type=Type.INT32, window=Window((2, 2)), arithmetic=Arithmetic(output_shift=2))
    k.store(View(3, 16, 3, 4, 32, Type.INT32, 3, 128), y)
    k.store(View(3, 0, 4, 1, 32, Type.INT32), k.map(row, type=Type.INT32, transpose=True))
    return k


def test_the_sample_parses_and_prints():
    kernel, signature = parse_kernel(SAMPLE)
    assert kernel == sample()
    assert signature[4] == Slot("lookup", Role.INPUT, 7, (256,), Type.INT8)
    assert kernel_text(kernel.ops, signature) == SAMPLE
    assert parse_kernel(kernel_text(kernel.ops)) == (kernel, ())


def test_the_sample_of_floats_parses_and_prints():
    assert str(parse_kernel(FLOATS)[0]) == FLOATS


def test_a_depthwise_dot_parses_and_prints_and_needs_the_mode():
    kernel, _ = parse_kernel(DEPTHWISE)
    assert str(kernel) == DEPTHWISE
    assert lower(kernel, PRESETS["tiny"]).macs == 2 * 4 * 4
    with pytest.raises(tm.CompileError, match=r"needs a device with Config\(depthwise=True\)"):
        lower(kernel, PRESETS["ulx3s-85f"])


@pytest.mark.parametrize("kind", [getattr(op, "__origin__", op) for op in ir.Op.__args__])
def test_the_sample_uses_every_field(kind):
    """So a new field fails here until the text holds it."""
    ops = sample().ops + parse_kernel(FLOATS)[0].ops + parse_kernel(DEPTHWISE)[0].ops
    ops = [op for op in ops if isinstance(op, kind)]
    for field in dataclasses.fields(kind):
        assert any(getattr(op, field.name) != field.default for op in ops), field.name


@pytest.mark.parametrize("type", Type)
def test_every_type_can_be_written(type):
    kernel, _ = parse_kernel(f"%a = load slot0[0, 8x8x{type}]")
    assert kernel.ops[0].tile.type is type


@pytest.mark.parametrize("variant", as_typed(SAMPLE))
def test_a_file_as_people_save_it(tmp_path, variant):
    (tmp_path / "a.tir").write_bytes(as_typed(SAMPLE)[variant])
    assert parse_kernel(read_text(tmp_path / "a.tir"))[0] == sample()


def test_upper_case():
    kernel, _ = parse_kernel(SAMPLE.upper().replace("TWICE", "twice"))
    assert kernel == sample()


def test_slots_and_pitches_can_be_left_out():
    text = ".buffer a 9xi8\n.buffer b 4x6xi16\n%all = load b[2, 2x2x3xi16]"
    assert parse_kernel(text)[0].ops[0].source == View(1, 2, 2, 3, 12, Type.INT16, 2, 24)


A = "%a = load slot0[0, 2x3xi8]\n"
MISTAKES = [
    (".version 1", 1, 11, "there are no operations"),
    (A + "%b = dot %a, %a", 2, 6, "cannot multiply a 2x3xi8 tile by a 2x3xi8 tile"),
    (A + "%b = dot %a, %c", 2, 14, "expected a %tile from an earlier line"),
    (A + A, 2, 1, "needs a new name"),
    (A + "store slot1[0, 2x3xi32], %a", 2, 1, "a store of %a writes i8, not i32"),
    (A + "%a := map %a, low=0", 2, 7, "can neither read it nor transpose"),
    (A + "%b = dot %a, %a, depthwise=true", 2, 6, "%a is 2x3xi8 where 1x3xi8 is needed"),
    (A + "%b = map i8 %a, shift=64", 2, 23, "shift must be from 0 to 63"),
    (A + "%b = map i8 %a, shif=1", 2, 17, "did you mean shift?"),
    (A + "%b = map i8 %a, taps=(3, 1)", 2, 6, "does not fit"),
    (A + ".buffer a 1xi8", 2, 1, "before the first operation"),
    ("%a = load slot16[0, 2x3xi8]", 1, 11, "expected a slot"),
    ("%a = load weights[0, 2x3xi8]", 1, 11, "before allocation"),
    ("%a = fill 2x3xf64, 0", 1, 11, "a shape such as"),
    ("%a = fill 3xi8, 0", 1, 11, "rows and columns"),
    (".buffer a 2x3xi8\n%a = load a[1, 2x3xi8]", 2, 11, "reaches byte 6 of a buffer that has 6"),
    (".buffer in 2xi8", 1, 9, "a keyword of Python"),
    (".unit u, inputs=1", 1, 7, "a unit needs"),
    (".version 2", 1, 10, "this is version 2"),
]


@pytest.mark.parametrize(("text", "line", "column", "message"), MISTAKES)
def test_a_mistake_has_its_line_and_column(text, line, column, message):
    with pytest.raises(tm.CompileError) as raised:
        parse_kernel(text, "k.tir")
    assert str(raised.value).startswith(f"k.tir, line {line}, column {column}: ")
    assert message in str(raised.value)


def test_damaged_text_compiles_or_is_a_clear_error():
    rng, compiled = random.Random(0), 0
    for _ in range(1500):
        try:
            kernel, signature = parse_kernel(mutated(rng, SAMPLE))
        except tm.CompileError as error:
            assert re.match(r"the kernel, line \d+, column \d+: ", str(error))
            continue
        assert parse_kernel(kernel_text(kernel.ops, signature)) == (kernel, signature)
        try:
            compiled += bool(lower(kernel, CONFIG).commands)
        except tm.CompileError as error:
            assert str(error)
    assert compiled > 30


def test_each_pass_is_dumped(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEMAC_DUMP", str(tmp_path / "new"))
    program = lower(sample(), CONFIG)
    files = {path.name: path.read_text() for path in sorted(tmp_path.glob("new/*/*"))}
    assert " ".join(files) == "0-kernel.tir 1-allocate.tir 2-ramp.tir 3-select.s 4-tokens.s"
    assert parse_kernel(files["0-kernel.tir"])[0] == sample()
    assert "= dot activations[" in files["1-allocate.tir"]
    assert "wait=" not in files["3-select.s"]
    assert tm.assemble(files["4-tokens.s"]) == program.commands


def test_only_a_load_may_step_backwards_and_not_out_of_its_buffer():
    text = ".buffer x 4x3xi8\n.buffer y 4x3xi8\n%0 = load x[{}]\nstore y[{}], %0\n"
    forwards, backwards = "0, 4x3xi8, pitch 3", "9, 4x3xi8, pitch -3"
    kernel, slots = parse_kernel(text.format(backwards, forwards))
    assert kernel.ops[0].source.span == range(12)
    assert parse_kernel(kernel_text(kernel.ops, slots)) == (kernel, slots)
    with pytest.raises(tm.CompileError, match="pitches of a store cannot be negative"):
        parse_kernel(text.format(forwards, backwards))
    with pytest.raises(tm.CompileError, match="an address cannot be negative"):
        parse_kernel(text.format("8, 4x3xi8, pitch -3", forwards))
