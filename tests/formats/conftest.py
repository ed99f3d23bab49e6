import pytest

import tilemac as tm
from tests.conformance.guards import guard_results
from tests.fuzz.campaign import CONFIGS

SMALL = CONFIGS["formats"]


@pytest.fixture(scope="package")
def sim():
    with tm.open("sim", config=SMALL) as device:
        yield device


@pytest.fixture
def model():
    with tm.open("model", config=SMALL) as device:
        yield device


@pytest.fixture(params=["model", "sim"])
def device(request):
    """Each back end, with a check on the bytes round every result."""
    with guard_results(device := request.getfixturevalue(request.param)):
        yield device


@pytest.fixture
def cramped():
    """So little memory that modest products are streamed in pieces."""
    with tm.open("model?memory=8KiB", config=SMALL) as device:
        yield device
