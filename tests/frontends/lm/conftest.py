import pytest

import tilemac as tm
from tests.frontends.lm import models


@pytest.fixture(scope="session")
def device():
    with tm.open("model", config="transformer") as opened:
        yield opened


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """As `load_language_model`, but it leaves no weights in the developer's cache."""
    cache = tmp_path_factory.mktemp("cache")

    def loaded(folder, device):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TILEMAC_CACHE", str(cache))
            return tm.load_language_model(folder, device=device)

    return loaded


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return {it: models.write_model(tmp_path_factory.mktemp(it), it) for it in models.CONFIGS}


@pytest.fixture(scope="session")
def loaded(folders, load, device):
    """A model of each family. Tests share them, and so their compiled graphs."""
    return {family: load(folder, device) for family, folder in folders.items()}


@pytest.fixture
def lm(loaded):
    return loaded["llama"]


@pytest.fixture
def folder(tmp_path):
    return models.write_model(tmp_path / "a modèl")
