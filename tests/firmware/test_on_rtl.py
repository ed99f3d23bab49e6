"""Edited firmware on the real core: it starts as C expects, and explains itself when it breaks."""

import pytest

from tests.driver.jobs import UNKNOWN_OPCODE, Product, busy_for, connect_tiny, open_driver
from tilemac.driver import Driver
from tilemac.errors import DeviceFault, DeviceTimeout, FirmwareMismatch, ToolchainError
from tilemac_fw.image import Image
from tilemac_spec.faults import Cause
from tilemac_spec.mailbox import MAILBOX_START
from tilemac_spec.registers import HOST_RAM_BASE

MAIN = "int main(void)\n{"
TIMESTAMP = "    uint32_t high, low;"
RECURSION = """
int dive(volatile int depth) { volatile int frame[6] = {depth}; return dive(depth + 1) + frame[0]; }
"""


def connect(elf):
    transport = connect_tiny("sim:verilator", firmware=elf)
    transport.timeout = 50_000
    return transport


def test_start_up_copies_data_and_clears_bss(edited):
    variables = "volatile uint32_t given[3] = {7, 8, 0x1234}, zeroed[3];\n"
    report = "log_record(99, given[2]++, zeroed[0]++ | zeroed[2]++);"
    transport = connect(edited("main.c", MAIN, variables + MAIN + report))
    transport.write(HOST_RAM_BASE, [0xDEAD_BEEF] * (MAILBOX_START // 4))
    with Driver(transport) as driver:
        assert driver.info()["log"][0].endswith("record 99: 0x1234, 0x0")


@pytest.mark.parametrize(
    ("before", "statement", "error", "message"),
    [
        (
            "",
            "for (;;) {}",
            DeviceTimeout,
            r"not ready after 50,000 cycles.*main\.c:\d+, `.*\(;;\)",
        ),
        ("", "return 0;", DeviceFault, r"trapped on a breakpoint .*start\.S:\d+.*main returned"),
        (RECURSION, "dive(0);", DeviceFault, r"overflowed its stack at .*main\.c:\d+, `int dive"),
        (
            "",
            "volatile char a[9000]; a[CORE(EVENTS) & 1] = 1;",
            DeviceFault,
            "overflowed its stack",
        ),
        ("", "WORD_AT(0x40) = 1;", DeviceFault, r"wild pointer, to 0x40 .*`.*WORD_AT\(0x40\)"),
        ("", "WORD_AT(0x2000);", DeviceFault, r"read from 0x2000, .*`.*WORD_AT\(0x2000\)"),
        ("", "CORE(CLOCK_LOW) = 0;", DeviceFault, r"wrote to 0x80000038, .*`.*CLOCK_LOW"),
        ("", "((void (*)(void))0x4000)();", DeviceFault, r"jumped to 0x4000, .*`.*0x4000"),
        ("", '__asm__("lw x0, 2(x0)");', DeviceFault, r"a misaligned load .*`.*lw x0"),
    ],
    ids=["spin", "return", "recursion", "frame", "code", "wild", "register", "jump", "misaligned"],
)
def test_firmware_that_breaks_before_it_is_ready(edited, before, statement, error, message):
    with pytest.raises(error, match=message):
        Driver(connect(edited("main.c", MAIN, f"{before}{MAIN}\n{statement}")))


def test_a_refused_write_leaves_the_code_as_it_was(edited):
    elf = edited("main.c", MAIN, MAIN + "WORD_AT(0x40) = 1;")
    transport = connect(elf)
    close, transport.close = transport.close, lambda: None
    with pytest.raises(DeviceFault):
        Driver(transport)
    assert transport.read([HOST_RAM_BASE + 0x40]) == [Image(elf).words[0x40 // 4]]
    close()


def test_firmware_of_another_version(edited):
    elf = edited("main.c", "(FIRMWARE_VERSION) = TM_FIRMWARE_VERSION", "(FIRMWARE_VERSION) = 7")
    with pytest.raises(FirmwareMismatch, match="firmware is of version 7"):
        Driver(connect(elf))


def test_a_file_that_is_not_firmware(sources):
    with pytest.raises(ToolchainError, match=r"main\.c is not an ELF file"):
        open_driver("sim:verilator", firmware=sources / "main.c")


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("__builtin_trap();", DeviceFault, r"an illegal instruction .*requests\.c:.*builtin_trap"),
        ("WORD_AT(4) = 0;", DeviceFault, r"wild pointer, to 0x4 .*requests\.c:"),
        ("for (;;) {}", DeviceTimeout, r"wanted fence 4 of context 0, saw 3.*requests\.c:.*\(;;\)"),
        ("for (;;) CONTEXTS->fence = 48;", DeviceTimeout, "wanted fence 4 of context 0, saw 3"),
    ],
    ids=["trap", "wild", "spin", "chatter"],
)
def test_firmware_that_breaks_later_fails_one_submission(edited, rng, statement, error, message):
    with Driver(connect(edited("requests.c", TIMESTAMP, f"{TIMESTAMP}\n{statement}"))) as driver:
        context = driver.context
        products = [Product(context, rng)]
        fatal = context.timestamp()
        products.append(Product(context, rng))
        with pytest.raises(error, match=message):
            fatal.wait()
        for product in [*products, Product(context, rng)]:
            product.check()
        assert sum("started" in line for line in driver.info()["log"]) == 2


def test_a_trap_fails_the_running_job_and_spares_the_staged_one(edited, rng):
    staged = "        flight->staged = owner;"
    elf = edited("main.c", staged, f"{staged} if (owner != flight->running) __builtin_trap();")
    with Driver(connect(elf)) as driver:
        other = driver.open_context(4096)
        running = driver.context.submit(driver.context.load(busy_for(2000)))
        Product(other, rng).check()
        with pytest.raises(DeviceFault, match="builtin_trap") as caught:
            running.wait()
        assert caught.value.cause == Cause.FIRMWARE_TRAP
        assert any(f"trap 2 at {caught.value.address:#x}" in line for line in driver.info()["log"])


def test_firmware_that_asks_for_no_assistance_serves_as_on_a_compact_engine(edited, rng):
    edited("main.c", "CORE(ACTION) = TM_ACTION_ASSIST;", "")
    with Driver(connect(edited("main.c", "CORE(EVENTS) & TM_EVENT_CAN_ASSIST", "false"))) as driver:
        assert not driver.core.overlaps
        contexts = driver.context, driver.open_context(8192)
        products = [Product(contexts[n % 3 == 0], rng) for n in range(9)]
        bad = driver.context.submit(UNKNOWN_OPCODE)
        for product in [*products, Product(driver.context, rng)]:
            product.check()
        assert bad.error.cause == Cause.UNKNOWN_OPCODE


def test_firmware_that_signals_a_fence_too_many(edited):
    elf = edited("requests.c", "    signal_fence(owner);", "    owner->fence += 64;")
    with pytest.raises(DeviceFault, match="signalled fence 4 of context 0, but only 2"):
        Driver(connect(elf))
