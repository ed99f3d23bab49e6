import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from tilemac.driver.heap import FreeList

REGION = range(5, 60)


def holes(free):
    runs = itertools.groupby(REGION, free.__contains__)
    return [list(run) for is_free, run in runs if is_free]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.booleans(), st.integers(1, 15)), max_size=30))
def test_it_agrees_with_a_set_of_integers(changes):
    found, free, taken = FreeList(REGION), set(REGION), []
    for giving_back, size in changes:
        if giving_back and taken:
            found.add(span := taken.pop(size % len(taken)))
            free.update(span)
        elif fits := [hole for hole in holes(free) if len(hole) >= size]:
            taken.append(span := found.take(size))
            assert list(span) == min(fits, key=len)[:size]
            free.difference_update(span)
        expected = len(free), max(map(len, holes(free)), default=0)
        assert (found.nbytes, found.largest) == expected
        assert vars(FreeList(REGION, taken)) == vars(found)
