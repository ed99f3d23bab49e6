import itertools
from pathlib import Path

import pytest

from tilemac_build import tools
from tilemac_spec import mailbox, reference, registers
from tilemac_spec.config import PRESETS, Config
from tilemac_spec.header import c_header
from tilemac_spec.memory import Window


@pytest.mark.parametrize(
    ("table", "size"),
    [(registers.HOST, registers.HOST_RAM_BASE), (registers.CORE, registers.CORE_BYTES)],
)
def test_no_two_registers_share_an_address(table, size):
    addresses = [
        register.of(context)
        for register in table
        for context in range(registers.MAX_CONTEXTS if register.per_context else 1)
    ]
    assert len(set(addresses)) == len(addresses)
    assert all(address % 4 == 0 and address < size for address in addresses)


def test_the_hosts_registers_are_idempotent():
    assert {register.access for register in registers.HOST} == {
        registers.Access.READ,
        registers.Access.STORED,
    }


def test_the_maps_have_room_for_every_context_and_every_fence():
    assert Config(contexts=registers.MAX_CONTEXTS)
    with pytest.raises(ValueError, match="contexts"):
        Config(contexts=registers.MAX_CONTEXTS + 1)
    assert min(registers.Event) == 1 << registers.MAX_CONTEXTS
    # Otherwise `notices` could come round to `noticed`, and the interrupt fall unseen.
    assert 1 << registers.HOST["notices"].width > registers.MAX_CONTEXTS * mailbox.RING_ENTRIES


def test_the_mailbox_fills_the_top_of_the_ram():
    spans = [range(f.address, f.address + f.nbytes) for f in mailbox.MAILBOX.values()]
    assert all(low.stop == high.start for low, high in itertools.pairwise(spans))
    assert (spans[0].start, spans[-1].stop) == (mailbox.MAILBOX_START, registers.RAM_BYTES)


@pytest.mark.parametrize("window", [Window(0, 0xFFFFF, True, False), Window(7, 9, False, True)])
def test_a_window_survives_its_two_words(window):
    assert mailbox.window_from_words(*mailbox.window_words(window)) == window


def test_the_header_is_c_with_the_specs_values(tmp_path):
    facts = {
        "TM_CONFIG_ROWS": 4,
        "TM_MAGIC_WORD": 0x43414D54,
        "TM_HOST_DOORBELL": registers.HOST["doorbell"].address,
        "TM_CAUSE_WATCHDOG": 10,
        "TM_STORE_OPCODE": 4,
        "TM_LOAD_WAIT_BIT": 8,
        "sizeof(struct tm_entry)": mailbox.ENTRY_BYTES,
        "sizeof(struct tm_record)": mailbox.RECORD_BYTES,
    }
    checks = "".join(f'_Static_assert({name} == {n}, "");\n' for name, n in facts.items())
    (tmp_path / "tilemac.h").write_text(c_header(PRESETS["tiny"]))
    (tmp_path / "user.c").write_text('#include "tilemac.h"\n' * 2 + checks)
    tools.zig().run(["cc", "-Wall", "-Werror", "-c", "user.c"], what="compiling", cwd=tmp_path)
    assert (tmp_path / "user.o").exists()


def test_the_reference_page_is_current():
    page = (Path(__file__).parents[2] / "docs" / "reference.md").read_text(encoding="utf-8")
    assert page == reference.refresh(page), "run python -m tilemac_spec.reference docs/reference.md"
    assert page == reference.refresh(page.replace("| `doorbell` |", "| `stale` |"))
    assert "| `doorbell` |" in page
