"""The assembler and the disassembler."""

import random
import re

import pytest

import tilemac as tm
from tests.compiler.text.mutations import as_typed, mutated
from tests.spec.samples import legal
from tilemac.compiler.assembly import parse_assembly
from tilemac.compiler.tile.reader import read_text
from tilemac_spec.commands import Load, Scratchpad, Unit
from tilemac_spec.encoding import COMMANDS, encode, layout, used_bits
from tilemac_spec.vector import Configure, Custom, Rounding, Width

#: Version 1, which must always assemble to these commands.
SAMPLE = f"""\
.version 1
.config rows=4 bf16=false
.const K=8, BYTES=(K+2)*0x3-7/2
.buffer x, y=5, z
load slot=y target=parameter local=0b11 length=BYTES flip=true
     rows=1_0, row_stride=-K signal=matrix|store
configure wait=load rounding=half_even low=-128 look_up=1
custom unit=2 slot=z columns=007 width=half
.raw {"ff" * 64}
"""
LOAD = {"local": 3, "length": 27, "flip": True, "rows": 10, "row_stride": 2**32 - 8}
EXPECTED = encode(
    [
        Load(slot=5, target=Scratchpad.PARAMETER, signal=Unit.MATRIX | Unit.STORE, **LOAD),
        Configure(wait=Unit.LOAD, rounding=Rounding.HALF_EVEN, low=-128, look_up=True),
        Custom(unit=2, slot=1, columns=7, width=Width.HALF),
    ]
) + (b"\xff" * 64)


def test_the_sample():
    assembly = parse_assembly(SAMPLE)
    assert assembly.commands == EXPECTED
    assert assembly.buffers == {"x": 0, "y": 5, "z": 1}
    assert assembly.config == {"rows": 4, "bf16": False}


def test_disassembly_names_buffers_and_leaves_out_defaults():
    assert tm.disassemble(EXPECTED).splitlines() == [
        ".version 1",
        ".buffer buffer1=1",
        ".buffer buffer5=5",
        "",
        "load signal=matrix|store target=parameter local=3 length=27 rows=10 slot=buffer5 "
        "flip=true row_stride=-8  # 0",
        "configure wait=load look_up=true rounding=half_even low=-128  # 1",
        "custom slot=buffer1 columns=7 width=half unit=2  # 2",
        f".raw {'ff' * 64}  # 3: unknown opcode 0xff",
    ]


@pytest.mark.parametrize("variant", as_typed(SAMPLE))
def test_a_file_as_people_save_it(tmp_path, variant):
    (tmp_path / "a.s").write_bytes(as_typed(SAMPLE)[variant])
    assert tm.assemble(read_text(tmp_path / "a.s")) == EXPECTED


def test_upper_case_and_a_mark_left_in_a_string():
    assert tm.assemble("\ufeff" + SAMPLE.upper()) == EXPECTED


@pytest.mark.parametrize("kind", COMMANDS.values(), ids=lambda kind: kind.__name__)
def test_any_record_survives_the_round_trip(kind):
    rng, records = random.Random(0), []
    for _ in range(60):
        values = {
            field.name: rng.choice((field.low, field.high, rng.randint(field.low, field.high)))
            for field in layout(kind)
        }
        records.append(encode([legal(kind, values)]))
        noise = rng.getrandbits(used_bits(kind)) & ~0xFF | kind.OPCODE
        records.append(noise.to_bytes(64, "little"))
    lines = tm.disassemble(b"".join(records)).splitlines()
    assert tm.assemble("\n".join(lines)) == b"".join(records)
    assert all(line.startswith(kind.__name__.lower()) for line in lines[-120::2])


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("0.1", "0.1"),
        ("-.5E+1", "-5.0"),
        ("1e-30", "1e-30"),
        ("2*K", "16.0"),
        ("1/K", "0.125"),
        ("-(0.5+K)/0x2", "-4.25"),
        ("each(K/3*4)", "each(8)"),
        ("-0.", "-0.0"),
        ("-INF", "-inf"),
        ("nan", "nan"),
        ("3.4028235e38", "3.4028235e+38"),
        ("constant(0x7f800001)", "constant(0x7f800001)"),
        ("Each(4*K, 0, 8)", "each(32, 0, 8)"),
        ("sums(3,0)", "sums(3)"),
        ("column", "column"),
    ],
)
def test_float_operands(typed, printed):
    text = tm.disassemble(tm.assemble(f".const K=8\nfloatvector a={typed}, result=none columns=1"))
    assert text.splitlines()[-1] == f"floatvector result=none columns=1 a={printed}  # 0"


FILL = "fill target=weight local=0 length=1"
MISTAKES = [
    ("", 1, 1, "there are no commands"),
    ("\n  lod", 2, 3, "not 'lod'; did you mean load?"),
    ("rows=1", 1, 1, "expected a command or a directive"),
    (f"{FILL}\n\trows=0", 2, 7, "rows must be from 1 to 65535, not 0"),
    (f"{FILL} value=128", 1, 43, "value must be from -128 to 127, not 128"),
    (f"{FILL} length=2", 1, 37, "length is given twice"),
    (f"{FILL} rows", 1, 41, "expected '=', not the end of the line"),
    (f"{FILL} rows=1.5", 1, 42, "expected a number or a constant, not '1.5'"),
    ("floatvector columns=1 a=each(2)", 1, 25, "each takes multiples of 4 from 0 to 262140"),
    ("floatvector columns=1 a=eech(4)", 1, 25, "did you mean each?"),
    ("floatvector columns=1 a=1e999", 1, 25, "this number is too large"),
    ("floatvector columns=1 a=1/0.0", 1, 27, "divides by zero"),
    ("floatvector columns=1 a=1e39", 1, 25, "too large for float32"),
    ("floatvector columns=1 a=row(0,0,0,0)", 1, 34, "expected ')'"),
    ("floatvector columns=1 a=same", 1, 1, "a cannot be same"),
    (f"{FILL} rows=K", 1, 42, "expected a number or a constant, not 'K'"),
    (f"{FILL} rows=1/0", 1, 44, "divides by zero"),
    (f"{FILL} wait=load", 1, 1, "cannot send itself a token"),
    ("fill target=x", 1, 13, "the choices are activation, weight, parameter"),
    ("fill local=0", 1, 1, "fill needs target, length"),
    (".buffer left\nload slot=Left", 2, 11, "did you mean left?"),
    (".buffer a, a", 1, 12, "already in use"),
    (".buffer a, b=0", 1, 12, "slot 0 is already the buffer a"),
    (".buffer " + " ".join("abcdefghijklmnopq"), 1, 41, "only 16 buffers"),
    (".version 2", 1, 10, "this is version 2"),
    (".raw 00", 1, 6, "128 hexadecimal digits"),
]


@pytest.mark.parametrize(("text", "line", "column", "message"), MISTAKES)
def test_a_mistake_has_its_line_and_column(text, line, column, message):
    with pytest.raises(tm.CompileError) as raised:
        tm.assemble(text)
    first, _, mark = str(raised.value).split("\n")
    assert first.startswith(f"the assembly, line {line}, column {column}: ")
    assert message in first
    assert mark.index("^") == 3 + column


def test_an_error_puts_no_control_character_on_the_terminal():
    with pytest.raises(tm.CompileError) as raised:
        tm.assemble("\x1b[2J fill")
    assert "\x1b" not in str(raised.value)


def test_damaged_text_assembles_or_is_a_clear_error():
    rng, accepted = random.Random(0), 0
    for _ in range(2000):
        try:
            commands = tm.assemble(mutated(rng, SAMPLE))
        except tm.CompileError as error:
            assert re.match(r"the assembly, line \d+, column \d+: ", str(error))
            assert len(str(error).encode()) < 1000
        else:
            accepted += 1
            assert tm.assemble(tm.disassemble(commands)) == commands
    assert 100 < accepted < 1000


def test_the_command_line(cli, tmp_path):
    source, binary, again = (tmp_path / name for name in ("a.s", "a.bin", "b.s"))
    source.write_text(SAMPLE)
    assert "slot 5    y" in cli("asm", source, "-o", binary).out
    assert binary.read_bytes() == EXPECTED
    assert "slot=z" in cli("disasm", binary, "--buffers", "x, z").out
    assert cli("disasm", binary, "-o", again).status == 0
    assert tm.assemble(again.read_text()) == EXPECTED

    assert "would overwrite the input" in cli("asm", source, "-o", source).err
    assert "commands of 64 bytes" in cli("disasm", source).err
    assert "different identifiers" in cli("disasm", binary, "--buffers", "a,a").err
    source.write_text("halt")
    failed = cli("asm", source, "-o", binary)
    assert failed.status == 1 and f"{source}, line 1, column 1" in failed.err
    assert binary.read_bytes() == EXPECTED
