import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from tilemac.driver.ranges import RangeSet

spans = st.builds(range, st.integers(0, 40), st.integers(0, 40))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.booleans(), spans), max_size=12), spans.filter(len))
def test_it_agrees_with_a_set_of_integers(changes, probe):
    ranges, expected = RangeSet(), set()
    for adding, span in changes:
        (ranges.add if adding else ranges.remove)(span)
        (expected.update if adding else expected.difference_update)(span)

    assert [address for span in ranges for address in span] == sorted(expected)
    assert all(ranges) and all(a.stop < b.start for a, b in itertools.pairwise(ranges))
    assert ranges.covers(probe) == expected.issuperset(probe)
    fits = (range(start, start + len(probe)) for start in range(41))
    assert ranges.first_fit(len(probe)) == next(filter(expected.issuperset, fits), None)
