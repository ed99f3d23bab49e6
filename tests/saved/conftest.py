import pytest

import tilemac as tm


@pytest.fixture(scope="module")
def devices():
    opened = {name: tm.open("model", config=name) for name in ("tiny", "default", "large")}
    yield opened
    for device in opened.values():
        device.close()


@pytest.fixture
def compile(cli, tmp_path, monkeypatch):
    """Runs `tilemac compile` in an empty folder, and returns the program's path."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        ran = cli("compile", *arguments, "-o", "out.tmc")
        assert ran.status == 0, ran.err
        return tmp_path / "out.tmc"

    return run
