"""What the directives buy, and what the compiler says when they cannot be met."""

import pytest

from tests.hls import corners
from tilemac_hw.hls import HlsError

PRODUCTS = """
@hls.function(unroll={'i': 'full'}, partition={'a': hls.complete()})
def f(a: hls.Array(I8, 8)) -> hls.Int(32):
    total = 0
    for i in range(8):
        total += a[i] * a[i - 1]
    return total
"""


def unmet(function, **directives):
    with pytest.raises(HlsError) as caught:
        function.with_directives(**directives).compile()
    return caught.value


@pytest.mark.parametrize(("ii", "multipliers"), [(1, 8), (2, 4), (3, 3), (8, 1)])
def test_multipliers_are_shared_as_far_as_the_ii_allows(define, ii, multipliers):
    design = define(PRODUCTS).with_directives(ii=ii).compile()
    assert (design.ii, design.multipliers) == (ii, multipliers)


def test_a_limit_on_multipliers(define):
    function = define(PRODUCTS).with_directives(multipliers=2)
    assert function.with_directives(ii="min").compile().ii == 4
    error = unmet(function, ii=3)
    assert error.line == 6
    assert "8 cycles of a multiplier (line 6), and may have 2" in error.reason
    assert "an II of 4, which can be met" in error.reason


@pytest.mark.parametrize(("name", "turns", "ways"), [("early", 4, 1), ("early_and_late", 7, 3)])
def test_early_operands_of_a_shared_multiplier_are_registered(name, turns, ways):
    (multiplier,) = getattr(corners, f"{name}_operands").compile().binding
    assert (len(multiplier.ops), multiplier.ways) == (turns, ways)


def test_sharing_a_multiplier_costs_no_speed_if_its_operands_are_early(define):
    function = define(PRODUCTS)
    alone, shared = (function.with_directives(ii=ii).compile().report() for ii in (1, 8))
    assert (shared["multipliers"], shared["estimated_mhz"]) == (1, alone["estimated_mhz"])


def test_the_clock_decides_how_operations_chain(define):
    function = define(PRODUCTS).with_directives(ii=1)
    designs = [function.with_directives(clock_mhz=mhz).compile() for mhz in (20, 100, 250)]
    assert [design.latency for design in designs] == [2, 3, 5]


def test_a_dependence_through_memory(define):
    function = define("""
        @hls.function
        def f(x: hls.Array(hls.UInt(4), 32)) -> hls.Array(I8, 16):
            counts = hls.zeros(I8, 16)
            for i in range(32):
                old = counts[x[i]]
                counts[x[i]] = old + 1
            return counts
    """)
    error = unmet(function, pipeline={"i": 1})
    assert error.line == 7
    assert "'counts' that is written at line 7 may be read at line 6 in the next" in error.reason
    assert "partition={'counts': hls.complete()}; or an II of 2" in error.reason


@pytest.mark.parametrize(("distance", "ii"), [(1, 3), (2, 2), (3, 1)])
def test_a_dependence_s_distance_counts(define, distance, ii):
    function = define(f"""
        @hls.function(pipeline={{'i': 'min'}})
        def f(a: hls.Array(I8, 16)) -> hls.Array(I8, 16):
            for i in range({distance}, 16):
                a[i] = a[i - {distance}] * 85
            return a
    """)
    loops = {loop["name"]: loop["ii"] for loop in function.compile().report()["schedule"]}
    assert loops["for i"] == ii


def test_a_memory_port(define):
    function = define("""
        from tilemac_hw.hls import cyclic
        @hls.function(pipeline={'i': 1})
        def f(a: hls.Array(I8, 16)) -> hls.Int(16):
            total = 0
            for i in range(7):
                total += a[2 * i] - a[2 * i + 3]
            return total
    """)
    error = unmet(function)
    assert error.line == 7
    assert "'a' has one read port, and each iteration needs it for 2 cycles" in error.reason
    cyclic = function.python.__globals__["cyclic"]
    assert (
        function.with_directives(partition={"a": cyclic(2)}).compile().schedule.walk()[-1].ii == 1
    )


def test_a_recurrence(define):
    function = define("""
        @hls.function(pipeline={'x': 1})
        def f(a: hls.Array(I8, 16)) -> hls.Int(16):
            y = 0
            for x in a:
                y = y * x
                y = hls.Int(16)(y + 3)
            return y
    """)
    reason = unmet(function).reason
    assert "'y' is needed in the next iteration" in reason
    assert "multiply at line 6" in reason and "add at line 7" in reason
    assert function.with_directives(clock_mhz=50).compile().schedule.walk()[1].ii == 1


def test_an_accumulator_is_as_wide_as_its_sum(define):
    function = define("""
        @hls.function
        def f(a: hls.Array(hls.UInt(8), 100, 10)) -> hls.Int(64):
            total = 0
            for row in a:
                for x in row:
                    total += x
            return total
    """)
    report = function.compile().report()
    assert report["operators"] == [{"kind": "add", "operations": 1, "operators": 1, "bits": 18}]
    assert report["memories"] == []
