"""Streams, statics and dataflow regions: in plain Python, in hardware, and misused."""

import random

import pytest
from amaranth.sim import Simulator

from tests.hls import corners
from tests.hls.examples import EXAMPLES
from tilemac.tools.hls.cosim import Mismatch, cosimulate_many
from tilemac_hw import hls

Bytes = hls.Stream(hls.Int(8))
STAGES = """
S, Row = hls.Stream(I8), hls.Array(I8, 4)
@hls.function(ii=1)
def copy(a: S, b: S): b.write(a.read())
@hls.function(ii=1)
def fork(a: S, b: S, c: S):
    x = a.read()
    b.write(x)
    c.write(x)
@hls.function(ii=1)
def join(a: S, b: S, c: S): c.write(a.read() - b.read())
@hls.function(partition={'a': hls.cyclic(2)})
def paired(a: Row) -> Row: return a
@hls.function
def plain(a: Row) -> Row: return a
@hls.function
def wide(x: hls.Int(9)) -> I8: return x
"""
BURSTS = """
S = hls.Stream(I8)
@hls.function(ii='min')
def split(a: S, b: S, c: S):
    for _ in range(8): b.write(a.read())
    for _ in range(8): c.write(a.read())
@hls.function(ii='min')
def join(a: S, b: S, c: S):
    for _ in range(8): c.write(a.read() - b.read())
@hls.dataflow
def f(a: S, out: S):
    early, late = hls.Stream(I8, depth={}), hls.Stream(I8)
    split(a, early, late)
    join(early, late, out)
"""
BYPASS = """
@hls.dataflow(depth={{'short': {}}})
def f(a: S, out: S):
    short, long = hls.Stream(I8), [hls.Stream(I8) for _ in range(4)]
    fork(a, short, long[0])
    for i in range(3):
        copy(long[i], long[i + 1])
    join(short, long[3], out)
"""


MIXER = """
S = hls.Stream(I8)
@hls.function(ii=1)
def ramp(out: S):
    phase = hls.static(I8)
    phase.value += 37
    out.write(phase.value)
@hls.function(ii='min')
def mix(level: S, a: S, out: S):
    offset = level.read()
    for _ in range(4): out.write(a.read() + offset)
@hls.dataflow
def inner(level: S, a: S, out: S): mix(level, a, out)
@hls.dataflow
def f(a: S, out: S):
    level = S()
    ramp(level)
    {}(level, a, out)
"""
RING = """
@hls.function(ii=1)
def f(x: I8) -> (I8, I8, I8):
    past, at = hls.static(I8, 11), hls.static(hls.UInt(4), initial=15)
    here = at.value % 11
    old, past[here] = past[here], x
    laps, behind = divmod(at.value - 3, 11)
    at.value = (at.value + 1) % 11
    return old, laps, behind
"""


def test_a_stage_with_no_input_does_not_hold_up_the_last_results(define):
    designs = [define(MIXER.format(name)).compile() for name in ("mix", "inner")]
    for found in cosimulate_many(designs):
        assert isinstance(found, dict), found


def test_a_static_goes_round_a_ring_in_a_cycle(define):
    design = define(RING).compile()
    (found,) = cosimulate_many([design], calls=30)
    assert isinstance(found, dict), found
    assert (found["ii"], design.multipliers) == (1, 0)


def test_a_static_lasts_until_a_reset_and_belongs_to_one_module():
    first, second = (corners.delay_line.with_directives() for _ in range(2))
    assert [first([1, 1, 1, 1]) for _ in range(2)] == [(1, -1), (2, 3)]
    assert second([1, 1, 1, 1]) == (1, -1)
    first.reset()
    assert first([0, 0, 0, 0]) == (1, -5)
    # Each stage has its own, so the second call of delay_line does not see the first's.
    assert corners.regions_in_a_region.with_directives()([0, 0, 0, 0], 0)[1] == 1


def test_streams_in_python():
    source, sink = Bytes([2, 300, -1, 9]), Bytes()
    assert corners.packet(source, sink) == 43
    assert (list(source), list(sink)) == ([9], [85, 44, 43])
    with pytest.raises(EOFError, match="read when it is empty"):
        corners.packet(source, sink)
    with pytest.raises(
        TypeError, match=r"'source' of packet takes a Stream\(Int\(8\)\), not a list"
    ):
        corners.packet([1, 2], sink)
    with pytest.raises(TypeError, match="belongs inside a function"):
        hls.static(hls.Int(8))


def test_what_a_region_leaves_unread_is_an_error(define):
    region = "@hls.dataflow\ndef f(a: S, b: S):\n m = S()\n fork(a, m, b)"
    with pytest.raises(ValueError, match="ends with 1 unread"):
        define(STAGES + region)(Bytes([1]), Bytes())


@pytest.mark.parametrize(("name", "samples"), [("fir_stream", 60), ("image_pipeline", 256)])
def test_back_pressure_costs_only_the_cycles_that_it_takes(name, samples):
    function, rng = EXAMPLES[name].with_directives(), random.Random(0)
    design, waits = function.compile(), []
    component, (source,), (sink,) = design.component(), design.inputs, design.outputs
    given = source.type(source.element.from_raw(rng.randrange(256)) for _ in range(samples))
    beats, taken, expected = source.beats(given), [], sink.type()
    while len(given):
        function(given, expected)

    async def bench(context):
        i, o = getattr(component, source.name), getattr(component, sink.name)
        for _ in range(4 * samples):
            context.set(i.valid, bool(beats))
            context.set(i.payload, beats[0] if beats else 0)
            context.set(o.ready, ready := rng.random() < 0.6)
            *_, sent, came, value = await context.tick().sample(
                i.valid & i.ready, o.valid, o.payload
            )
            del beats[:sent]
            taken.extend([value] * (ready and came))
            waits.extend([1] * (ready and not came and 0 < len(taken) < samples))

    simulator = Simulator(component)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert taken == sink.beats(expected)
    assert len(waits) <= samples // 128


def test_a_fifo_that_is_too_shallow_is_reported(define):
    sources = [BURSTS.format(2), BURSTS.format(8), *(STAGES + BYPASS.format(n) for n in (2, 12))]
    stuck, enough, slow, fast = cosimulate_many([define(source).compile() for source in sources])
    assert isinstance(stuck, Mismatch)
    assert "deadlock: the FIFO 'early' is too shallow: it is full at a depth of 2" in str(stuck)
    assert enough["calls"] > 4
    assert slow["ii"] > 2 and slow["shallow_fifos"] == ["short"]
    assert (fast["ii"], fast["shallow_fifos"]) == (1, [])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("a.write(a.read())", "read or written, not both"),
        ("b.write(0)", "'a' is neither read nor written"),
        ("a.read(); b.read()", "gives nothing"),
        ("b.write(0 if a.empty() else a.read())", "depends on timing"),
        ("b.write(a)", "taken with .read"),
        ("b.write(a.read()); return 1", "needs a type"),
        ("m = hls.Stream(I8)", "@hls.dataflow"),
        ("k = hls.static(I8); b.write(k + a.read())", "its .value"),
        ("x = [hls.static(hls.Int(n)) for n in (1, 2)]", "the same type"),
        ("x = [hls.static(I8, initial=n) for n in (1, 2)]", "the same initial value"),
        ("b.write(a.read()); b.write(1)", "'b' moves one beat a cycle.*hls.concat"),
        ("k = hls.static(I8); k.value += 1; b.write(k.value and a.read() ** 2)", "starts unasked"),
    ],
)
def test_what_a_function_cannot_do_with_them(define, body, reason):
    with pytest.raises(hls.HlsError, match=reason):
        define(f"{STAGES}@hls.function(ii=1)\ndef f(a: S, b: S): {body}").compile()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("b.write(a.read())", "only joins its stages"),
        ("copy(a, b); wide(x + 1)", "only joins its stages"),
        ("copy(a, b); wide(x)", "cannot convert"),
        ("m = S(); copy(m, b); copy(a, m)", "no stage before it has written"),
        ("m = S(); copy(a, m); copy(a, b)", "one reader"),
        ("m = S(); fork(a, b, b)", "one writer"),
        ("copy(a, S)", "be made inside it"),
        ("copy(a, b); plain(r)", "'x' is given to no stage"),
        ("copy(a, b); paired(plain(r)); same(x)", "the same partition"),
        ("m = S(); fork(a, m, b); plain(r); same(x)", "no stage reads the stream 'm'"),
        ("m = a\n while True: n = S(); copy(m, n); m = n", "at most 8 stages"),
    ],
)
def test_what_a_region_cannot_do(define, monkeypatch, body, reason):
    monkeypatch.setattr("tilemac_hw.hls.region.netlist.MOST_STAGES", 8)
    same = "@hls.function\ndef same(x: I8) -> I8: return x\n"
    region = f"{same}@hls.dataflow\ndef f(a: S, b: S, x: I8, r: Row):\n {body}"
    with pytest.raises(hls.HlsError, match=reason) as caught:
        define(STAGES + region).compile()
    assert caught.value.line > STAGES.count("\n")
