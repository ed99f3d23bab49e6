import pytest

from . import toolchain


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    return toolchain.export(tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="session")
def simulator(exported):
    return toolchain.Simulator(exported)
