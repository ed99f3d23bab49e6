"""What somebody who knows Vitis HLS expects: pipelining unrolls, and a frame takes no RAM."""

import runpy
import textwrap
from pathlib import Path

import pytest

from tests.hls.examples import EXAMPLES, functions
from tilemac.tools.hls.cosim import cosimulate_many
from tilemac_hw.hls import HlsError
from tilemac_hw.hls.frontend import budget

SHARED = Path(__file__).parents[3] / "shared" / "hls" / "first_attempts.py"
NEST = """
@hls.function({})
def f(a: hls.Array(I8, 4)) -> hls.Int(16):
    total = 0
    for x in a:
        for j in range(2):
            for k in range(3):
                total += x >> k + j
    return total
"""
FRAME = """
@hls.function(ii='min')
def f(a: hls.Array(I8, 8, 16)) -> hls.Array(I8, {shape}):
    out, n = hls.zeros({element}, {shape}), 0
    for y in range(8):
        for x in range(16):
{body}
    return out
"""


def frame(define, body, shape="8, 16", element="I8"):
    body = textwrap.indent(body.replace("|", "\n"), " " * 12)
    return define(FRAME.format(body=body, shape=shape, element=element)).compile()


def assert_two_line_buffers(sobel):
    report = sobel.compile().report()
    assert report["latency"] <= 1.02 * 480 * 640
    assert [(m["count"], m["words"], m["bits"]) for m in report["memories"]] == [(2, 640, 8)]


def test_a_newcomer_s_functions_compile_as_they_are_written(tmp_path):
    if not SHARED.is_file():
        pytest.skip(f"{SHARED} is absent")
    assert_two_line_buffers(runpy.run_path(str(SHARED))["sobel"])
    (small := tmp_path / "small.py").write_text(SHARED.read_text().replace("480, 640", "5, 7"))
    designs = [function.compile() for function in functions(runpy.run_path(str(small))).values()]
    found = dict(zip((d.function.name for d in designs), cosimulate_many(designs), strict=True))
    assert all(isinstance(outcome, dict) for outcome in found.values()), found
    assert [found[name]["ii"] for name in ("crc32", "fft8", "norm")] == [16, 1, 1]


def test_the_sobel_example_has_two_line_buffers():
    assert_two_line_buffers(EXAMPLES["sobel"])


@pytest.mark.parametrize(
    ("directives", "unrolled"),
    [
        ("pipeline={'x': 1}", ["for j", "for k"]),
        ("pipeline={'x': 3}", ["for k"]),
        ("pipeline={'x': 30}", []),
        ("pipeline={'x': 'min'}", []),
        ("ii='min'", []),
        ("ii=1, partition={'a': hls.complete()}", ["for x", "for j", "for k"]),
    ],
)
def test_pipelining_unrolls_as_much_as_its_ii_needs(define, directives, unrolled):
    report = define(NEST.format(directives)).compile().report()
    assert [loop["name"] for loop in report["unrolled"]] == unrolled


def test_an_error_says_what_was_unrolled(define):
    with pytest.raises(HlsError, match=r"loops at line 5, 6, 7 unrolled, f cannot .* the port 'a'"):
        define(NEST.format("ii=1")).compile()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("for i in range(10**9): x = I8(x + i)", "1,000,000,000 copies"),
        ("for i in range(600): a[(x + i) % 9] = a[i % 9]", "'a' would need \\d{3,} "),
    ],
)
def test_what_is_too_large_to_unroll_is_refused(define, body, reason):
    head = "@hls.function(ii=20)\ndef f(x: I8, a: hls.Array(I8, 9)) -> I8:"
    with pytest.raises(HlsError, match=f"cannot have an II of 20.*no way out.*{reason}"):
        define(f"{head}\n {body}\n return x + a[0]").compile()


def test_a_deep_nest_is_refused_at_once(define, monkeypatch):
    steps, step = [], budget.Budget.step
    monkeypatch.setattr(budget.Budget, "step", lambda self: steps.append(step(self)))
    loops = "".join(f"{' ' * n}for i{n} in range(3):\n" for n in range(1, 19))
    with pytest.raises(HlsError, match="too large to compile"):
        define(
            f"@hls.function\ndef f(x: I8) -> I8:\n{loops}{' ' * 19}x = I8(x + 1)\n return x"
        ).compile()
    assert len(steps) < 5000


@pytest.mark.parametrize(("name", "rams"), [("p", ["q"]), ("q", ["p"]), ("array", [])])
def test_arrays_of_a_tuple_assignment_have_names(define, name, rams):
    function = define(f"""
        @hls.function(partition={{'{name}': hls.complete()}})
        def f(x: hls.UInt(2), y: hls.UInt(2)) -> I8:
            p, q = hls.zeros(I8, 4), hls.zeros(I8, 4)
            p[x] = q[y] = 1
            return p[y] + q[x]
    """)
    assert [memory["name"] for memory in function.compile().report()["memories"]] == rams


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("v = a[y][x]|if y >= 2 and x >= 2: out[y - 2][x - 2] = v", "6, 14"),
        ("v = a[y][x]|if y >= 2 and x >= 2 and v > 9: out[y - 2][x - 2] = 1", "6, 14"),
        ("v = a[y][x]|if y > 1 and x > 1: out[y - 1][x - 1] = v", "8, 16"),
        ("if 0 < y < 7 and 0 < x < 15: out[y][x] = a[y][x]", "8, 16"),
        ("if a[y][x] > 0: out[y][x] = 1|else: out[y][x] = -1", "8, 16"),
        ("if y % 2 == 0 and x % 2 == 0: out[y // 2][x // 2] = a[y][x]", "4, 8"),
        ("v = a[y][x]|if x == 15: out[y] = v", "8"),
        ("if x == 0: out[y][x] = -a[y][x]|else: out[y][x] = a[y][x]", "8, 16"),
        ("if a[y][x] > 0:|  out[n] = x|  n += 1", "128"),
    ],
)
def test_what_is_written_in_order_under_a_condition_takes_no_ram(define, body, shape):
    design = frame(define, body, shape)
    assert design.report()["memories"] == []
    assert design.ii <= 128 * (2 if "n += 1" in body else 1) + 24


@pytest.mark.parametrize(
    ("body", "element", "name", "reason", "remedy"),
    [
        ("out[y][x] = a[7 - y][x]", "I8", "a", "not read in the order", "row-major"),
        ("out[y][x] = a[y][x] + a[y][x // 2]", "I8", "a", "read more than once", "line buffer"),
        ("out[y][x] = a[y][n]|n = out[y][x] & 7", "I8", "a", "depends on the data", "hls.Stream"),
        ("a[y][x] += 1|out[y][x] = a[y][0]", "I8", "a", "also written, at line 7", "another array"),
        ("out[y][15 - x] = a[y][x]", "I8", "out", "not written in the order", "row-major"),
        ("out[y][x] += a[y][x]", "I8", "out", "read back, at line 7", "store it once"),
        ("out[y][x] = a[y][x]", "hls.Int(9)", "out", "is copied", "result's own type"),
    ],
)
def test_the_report_says_why_a_port_needs_a_ram(define, body, element, name, reason, remedy):
    (memory,) = frame(define, body, element=element).report()["memories"]
    assert memory["name"] == name
    assert reason in memory["reason"] and remedy in memory["remedy"]


def test_logic_is_timed_by_its_depth(define):
    source = """
        @hls.function(ii=1, clock_mhz=1)
        def f(x: hls.UInt(64)) -> hls.UInt(1):
            parity = 0
            for i in range(16):
                {}
            return {}
    """
    chain = define(source.format("parity ^= x >> i & 1", "parity"))
    wiring = define(source.format("x = (x >> 1 | x << 63) & 2**64 - 1 ^ i", "x"))
    periods = [1000 / each.compile().report()["estimated_mhz"] for each in (chain, wiring)]
    # Fifteen XORs are five LUTs, and rotating is free. The port and the register take 3.2 ns.
    assert periods[0] == pytest.approx(3.2 + 5 * 1.1, abs=0.05)
    assert periods[1] < 3.2 + 2 * 1.1
    assert EXAMPLES["crc32"].compile().report()["estimated_mhz"] > 150
