"""Grid's answers from bounds, against a plain listing of the rows."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tilemac_sim.model.grid import ADDRESS_SPACE, Grid
from tilemac_sim.model.port import Port, beats
from tilemac_spec.faults import Cause
from tilemac_spec.memory import PAGE_BYTES, Window, bursts

seeded = settings(derandomize=True, deadline=None, max_examples=150)


def grids(starts, strides, widths=None):
    loops = st.lists(st.tuples(st.integers(1, 5), strides), max_size=3)
    return st.builds(
        lambda start, width, loops: Grid.in_memory(start, width, *loops),
        starts,
        st.integers(1, 9) if widths is None else widths,
        loops,
    )


FORWARD = grids(st.integers(0, 50), st.integers(0, 20))
WRAPPING = grids(st.integers(-30, 30), st.integers(-20, 20))
PAGES = grids(st.integers(-9000, 30000), st.integers(-5000, 5000), st.integers(1, 9000))
WINDOWS = st.builds(Window, st.integers(0, 8), st.integers(0, 8), st.booleans(), st.booleans())


def listed(grid):
    for counters in itertools.product(*(range(count) for count, _ in grid.loops)):
        offset = int(np.dot(counters, [stride for _, stride in grid.loops]))
        yield counters, (grid.start + offset) % ADDRESS_SPACE


def addresses(grid):
    return [(start + i) % ADDRESS_SPACE for _, start in listed(grid) for i in range(grid.width)]


@seeded
@given(FORWARD, st.integers(1, 150))
def test_first_beyond(grid, size):
    misses = (row for row in listed(grid) if row[1] + grid.width > size)
    assert grid.first_beyond(size) == next(misses, None)


@seeded
@given(WRAPPING, WRAPPING)
def test_first_shared(first, second):
    shared = set(addresses(first)) & set(addresses(second))
    assert first.first_shared(second) == min(shared, default=None)


@seeded
@given(FORWARD | WRAPPING)
def test_a_solid_grid_has_no_gap(grid):
    assert not grid.is_solid or set(addresses(grid)) == set(range(grid.low, grid.high))


@seeded
@given(WRAPPING)
def test_rows_that_nest_do_not_overlap(grid):
    assert not grid.nests or len(set(addresses(grid))) == grid.rows * grid.width


@seeded
@given(PAGES, st.lists(WINDOWS, max_size=2))
def test_port_faults_match_a_check_of_each_burst(grid, windows):
    size, expected = 4 * PAGE_BYTES, {}
    for first, _ in (burst for _, row in listed(grid) for burst in bursts(row, grid.width, 64)):
        page = first // PAGE_BYTES
        if not any(w.writable and w.first_page <= page <= w.last_page for w in windows):
            expected[Cause.WRITE_OUTSIDE_WINDOW] = first
            break
        if first >= size:
            expected.setdefault(Cause.WRITE_ERROR, first)
    assert list(Port(windows, size, writes=True).faults(grid)) == list(expected.items())


@seeded
@given(WRAPPING)
def test_beats(grid):
    rows = ({(start + i) // 4 for i in range(grid.width)} for _, start in listed(grid))
    assert beats(grid, 4) == sum(map(len, rows))
