import pytest

from tests.driver.jobs import open_driver


@pytest.fixture(params=["model", "sim:verilator"])
def uri(request):
    return request.param


@pytest.fixture
def driver(uri):
    with open_driver(uri, memory="256KiB") as driver:
        yield driver


@pytest.fixture
def context(driver):
    return driver.context
