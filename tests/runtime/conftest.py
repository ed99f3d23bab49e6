import pytest

import tilemac as tm


@pytest.fixture
def device():
    with tm.open("model") as device:
        yield device
