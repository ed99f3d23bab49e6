import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.spec.samples import legal
from tilemac_spec.commands import (
    COMMAND_BYTES,
    Fill,
    Load,
    Matmul,
    Scratchpad,
    Store,
    Unit,
)
from tilemac_spec.config import Config
from tilemac_spec.encoding import (
    COMMANDS,
    OPCODES,
    IllegalCommand,
    check_options,
    decode,
    decode_all,
    encode,
    encode_bindings,
    layout,
    used_bits,
)
from tilemac_spec.faults import MEANINGS, Cause
from tilemac_spec.floats import COLUMN, SAME, FloatVector, Operand, Operation
from tilemac_spec.formats import Format
from tilemac_spec.vector import Configure, Custom, Vector

seeded = settings(derandomize=True, deadline=None)
each_kind = pytest.mark.parametrize("kind", COMMANDS.values())


def marked(kind):
    """A command whose fields each have their top bit set, and differ from their neighbours."""
    values = {
        f.name: f.type(min(f.high, 1 << f.width - 1 | place % 2**f.width) if f.low >= 0 else -place)
        for place, f in enumerate(layout(kind))
    }
    return legal(kind, values | {"wait": Unit.LOAD, "signal": Unit.MATRIX})


#: Stored command buffers must keep their meaning, so these bytes may never change.
GOLDEN = [
    (
        Load(
            wait=Unit.MATRIX,
            signal=Unit.STORE,
            target=Scratchpad.WEIGHT,
            local=0x800003,
            length=0x800004,
            rows=0x8005,
            local_row_stride=0x800006,
            planes=0x8007,
            local_plane_stride=0x800008,
            slot=0x9,
            flip=True,
            offset=0x8000000B,
            row_stride=0x8000000C,
            plane_stride=0x8000000D,
        ),
        "0162030080040080058006008007800800807901000090010000b001000010",
    ),
    (
        Fill(
            wait=Unit.MATRIX,
            signal=Unit.STORE,
            target=Scratchpad.PARAMETER,
            local=0x800003,
            length=0x800004,
            rows=0x8005,
            local_row_stride=0x800006,
            planes=0x8007,
            local_plane_stride=0x800008,
            value=-9,
        ),
        "02a203008004008005800600800780080080f7",
    ),
    (
        Matmul(
            wait=Unit.LOAD,
            signal=Unit.STORE,
            accumulate=True,
            activation=0x800003,
            weight=0x800004,
            accumulator=0x8005,
            activation_zero=-6,
            weight_zero=-7,
            weight_row_stride=0x800008,
            points=0x8009,
            activation_point_stride=0x80000A,
            lines=0x800B,
            activation_line_stride=0x80000C,
            depth=0x800D,
            weight_step_stride=0x80000E,
            taps_x=0x8F,
            activation_tap_x_stride=0x800010,
            weight_tap_x_stride=0x800011,
            taps_y=0x92,
            activation_tap_y_stride=0x800013,
            weight_tap_y_stride=0x800014,
            tiles=0x8015,
            activation_tile_stride=0x800016,
            weight_tile_stride=0x800017,
            accumulator_tile_stride=0x8018,
        ),
        "03e10100400200c00240fd7c0400c004400500c005400600c006400700c04708"
        "00c0080040c90900400a00c00a400b00c00b00400c40",
    ),
    (
        Store(
            wait=Unit.LOAD,
            signal=Unit.MATRIX,
            slot=0xA,
            add_bias=True,
            offset=0x80000004,
            accumulator=0x8005,
            columns=0x8006,
            accumulator_tile_stride=0x8007,
            rows=0x8008,
            row_stride=0x80000009,
            planes=0x800A,
            plane_stride=0x8000000B,
            accumulator_plane_stride=0x800C,
            bias=0x80000D,
        ),
        "0491260000002c0034003c0044004c00000054005c00000064006c000004",
    ),
    (
        marked(Vector),
        "1091260000002c0034003c0044004c00000054005c0000006400d410002a01e0"
        "04809415005a5e003803403700e40010",
    ),
    (
        marked(Configure),
        "1191d7ffffffcfffffff47efffedffffff57bbfcffffff6b74ff6fffffff67ff"
        "ffffaf6801e005801800d60010",
    ),
    (
        marked(Load),
        "0190030080040080058006008007800800807901000090010000b0010000d0070040",
    ),
    (
        marked(FloatVector),
        "129126000000d4034004c00400004005c0050000400300000000005401000000"
        "00001c000000000040020000000000400400000000009402400a0001",
    ),
    (
        marked(Custom),
        "8591260000002c0034003c0044004c00000054005c0000006400d410002a01e0"
        "04809415005a5e003803403700e40010",
    ),
]


def commands_of(kind):
    fields = {f.name: st.integers(f.low, f.high) for f in layout(kind)}
    return st.fixed_dictionaries(fields).map(lambda values: legal(kind, values))


def least(kind):
    return legal(kind, {field.name: max(field.low, 0) for field in layout(kind)})


def bits_of(command):
    return int.from_bytes(encode([command]), "little")


def refusal(bits):
    with pytest.raises(IllegalCommand) as caught:
        decode(bits.to_bytes(COMMAND_BYTES, "little"))
    return caught.value.cause


@pytest.mark.parametrize(("command", "text"), GOLDEN, ids=[type(c).__name__ for c, _ in GOLDEN])
def test_golden_bytes(command, text):
    record = bytes.fromhex(text).ljust(COMMAND_BYTES, b"\0")
    assert encode([command]) == record
    assert decode(record) == command


def test_every_kind_of_command_has_golden_bytes():
    assert {type(command) for command, _ in GOLDEN} == set(COMMANDS.values())


@seeded
@given(st.lists(st.one_of(*map(commands_of, COMMANDS.values())), max_size=4))
def test_round_trip(commands):
    assert decode_all(encode(commands)) == commands


@each_kind
def test_fields_fit_a_record(kind):
    assert used_bits(kind) <= 8 * COMMAND_BYTES


def test_each_custom_unit_has_an_opcode():
    assert [encode([Custom(columns=1, unit=unit)])[0] for unit in (0, 1, 7)] == [0x80, 0x81, 0x87]


def test_a_vector_walks_its_rows_by_the_fields_of_a_store():
    store, vector = ({f.name: f[2:4] for f in layout(kind)} for kind in (Store, Vector))
    assert store.items() - vector.items() == {(name, store[name]) for name in ("add_bias", "bias")}


@each_kind
def test_a_value_out_of_range_is_refused_by_name(kind):
    for field in layout(kind):
        for value in (field.low - 1, field.high + 1):
            with pytest.raises(ValueError, match=f"{kind.__name__}.{field.name} .* not {value}"):
                encode([dataclasses.replace(least(kind), **{field.name: value})])


@each_kind
def test_reserved_bits_zero_counts_and_tokens_to_self_are_bad_fields(kind):
    bits = bits_of(least(kind))
    spoilt = [bits | 1 << bit for bit in range(used_bits(kind), 8 * COMMAND_BYTES)]
    spoilt += [bits ^ 1 << field.offset for field in layout(kind) if field.low == 1]
    spoilt += [bits | kind.UNIT << field.offset for field in layout(kind) if field.type is Unit]
    assert {refusal(int(record)) for record in spoilt} == {Cause.BAD_FIELD}


def test_a_fourth_scratchpad_is_a_bad_field():
    assert refusal(bits_of(least(Fill)) | 3 << 14) is Cause.BAD_FIELD


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"a": SAME}, "a cannot be same"),
        ({"b": COLUMN}, "b cannot be column"),
        ({"c": Operand(15)}, "c cannot be 0xf"),
        ({"d": Operand(SAME | 16)}, "d cannot be 0x14"),
        ({"e": 1}, "e must be an Operand"),
        ({"operation": Operation.SELECT, "b": SAME}, "needs both b and c"),
        ({"reduced": 2}, "reduced must be a multiple of 4"),
        ({"to_scratchpad": True, "row_stride": 6}, "row_stride must be a multiple of 4"),
        ({"to_scratchpad": True, "target": Scratchpad.WEIGHT}, "only int8"),
    ],
)
def test_the_rules_between_a_float_vectors_fields(fields, reason):
    with pytest.raises(ValueError, match=reason):
        encode([FloatVector(**{"columns": 1, "a": COLUMN} | fields)])


def test_unknown_opcodes():
    assert {refusal(code) for code in range(256) if code not in OPCODES} == {Cause.UNKNOWN_OPCODE}


def test_a_truncated_buffer_is_refused():
    with pytest.raises(ValueError, match="64 bytes, not 63"):
        decode_all(encode([least(Fill)] * 2)[:-1])


def test_bindings():
    assert encode_bindings([1, 0xAABBCCDD]) == bytes.fromhex("01000000 ddccbbaa") + bytes(56)
    with pytest.raises(ValueError, match="16 buffers, not 17"):
        encode_bindings([0] * 17)


def test_every_cause_has_a_meaning():
    assert set(MEANINGS) == set(Cause) - {Cause.NONE}


def test_the_depthwise_mode_has_its_rules():
    fields = {"activation": 0, "weight": 0, "accumulator": 0, "weight_row_stride": 0, "points": 4}
    strip = Matmul(**fields, depth=16, depthwise=True, lead_points=2, lead_lines=2)
    check_options(decode(encode([strip])), Config())
    with pytest.raises(IllegalCommand, match=r"needs a device with Config\(depthwise=True\)"):
        check_options(strip, Config(depthwise=False))
    with pytest.raises(IllegalCommand, match="depth is at most 8, not 16"):
        check_options(strip, Config(rows=8))
    with pytest.raises(ValueError, match="takes INT8, not INT4"):
        encode([Matmul(**fields, depth=1, depthwise=True, format=Format.INT4)])
    for name in "lead_points", "lead_lines", "accumulator_gap":
        with pytest.raises(ValueError, match="need depthwise"):
            encode([Matmul(**fields, depth=1, **{name: 1})])
