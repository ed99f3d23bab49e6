import pytest

from tilemac_build import BuildError
from tilemac_fw import build
from tilemac_fw.image import Image
from tilemac_spec import mailbox


def test_the_same_sources_are_built_once_wherever_they_lie(sources):
    assert build.firmware(sources) == build.firmware()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("main.c", "CORE(STATE) = TM_STATUS_READY", "CORE(STATE) = 0"),
        ("hardware.h", "fence += TM_ENTRY_BYTES", "fence += 32"),
        ("link.ld", "STACK_BYTES = 512", "STACK_BYTES = 1024"),
        ("start.S", "ebreak", "ecall"),
    ],
)
def test_an_edit_changes_the_image(edited, name, old, new):
    assert Image(edited(name, old, new)).words != Image(build.firmware()).words


def test_an_edit_to_the_spec_changes_the_image(monkeypatch):
    before = Image(build.firmware()).words
    monkeypatch.setattr(mailbox, "FIRMWARE_VERSION", 77)
    assert Image(build.firmware()).words != before


def test_a_mistake_in_the_c_names_its_line(edited):
    with pytest.raises(BuildError, match=r"log\.c:\d+:.*undeclared identifier 'knid'"):
        edited("log.c", "= kind;", "= knid;")


def test_a_product_names_the_helper_that_the_firmware_lacks(edited):
    with pytest.raises(BuildError, match="undefined symbol: __mulsi3"):
        edited("log.c", "= kind;", "= kind * first;")


def test_firmware_that_outgrows_its_ram(edited):
    with pytest.raises(BuildError, match="outgrows its RAM"):
        edited(
            "main.c", "int main(void)\n{", "volatile char big[6000];\nint main(void)\n{ big[1]++;"
        )
