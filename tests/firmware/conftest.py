import shutil

import pytest

from tilemac_fw import build


@pytest.fixture
def sources(tmp_path):
    """A copy of the firmware's sources, in a folder with an awkward name."""
    return shutil.copytree(build.SOURCES, tmp_path / "my firmware é")


@pytest.fixture
def edited(sources):
    """Builds the firmware with one piece of a file replaced."""

    def edit(name, old, new):
        text = (sources / name).read_text(encoding="utf-8")
        assert text.count(old) == 1
        (sources / name).write_text(text.replace(old, new), encoding="utf-8")
        return build.firmware(sources)

    return edit
