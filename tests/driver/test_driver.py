import json
import multiprocessing

import pytest

from tests.driver.jobs import SHORTEST, Product, busy_for, connect_tiny, open_driver
from tilemac.driver import Driver
from tilemac.errors import DeviceNotFound, DeviceTimeout, FirmwareMismatch, TilemacError
from tilemac.transport import connect
from tilemac_spec.config import PRESETS, Config
from tilemac_spec.counters import COUNTERS
from tilemac_spec.mailbox import MAILBOX
from tilemac_spec.registers import HOST


def falsify(transport, values):
    """From now on, the registers at these addresses read as given, whatever the device says."""
    read = transport.read
    transport.read = lambda addresses: [
        values.get(address, value)
        for address, value in zip(addresses, read(addresses), strict=True)
    ]


def test_the_config_comes_from_the_registers(driver):
    assert driver.config == PRESETS["tiny"]
    odd = Config(rows=3, cols=5, contexts=8)
    with Driver(connect("model", odd)) as other:
        assert other.config == odd


def test_info_is_json_and_has_the_log(driver):
    info = json.loads(json.dumps(driver.info()))
    assert info["memory_bytes"] == 256 << 10 and info["config"]["rows"] == 4
    assert "firmware version 1 started" in info["log"][0]


def test_the_log_keeps_its_latest_records(driver, context):
    for index in [0] * 20 + [1]:
        context.set_window(index, context.windows[index]).wait()
    endings = [line[-12:] for line in driver.info()["log"]]
    assert endings == ["window 0 set"] * 15 + ["window 1 set"]


def test_counters(driver, context, rng):
    before = driver.counters()
    Product(context, rng).check()
    change = {name: value - before[name] for name, value in driver.counters().items()}
    assert change["bytes_read"] == 5 * 64 + 32 and change["bytes_written"] == 64
    assert change["matrix_busy"] == 4


@pytest.mark.parametrize(
    ("words", "value"),
    [((6, 0xFFFF_FFFE, 7), 0x6_FFFF_FFFE), ((6, 3, 7), 0x7_0000_0003), ((6, 3, 6), 0x6_0000_0003)],
)
def test_a_counter_that_carries_while_it_is_read_does_not_tear(driver, words, value):
    read = driver.transport.read
    driver.transport.read = lambda addresses: [*words, *read(addresses)[3:]]
    assert next(iter(driver.counters().values())) == value


def test_the_firmware_adds_few_cycles_and_the_same_number_each_time():
    with open_driver("sim:verilator", latency=1) as driver:
        assert list(driver.counters()) == list(COUNTERS)

        def cycles_of(context, jobs):
            before = driver.counters()
            for _ in range(jobs):
                context.submit(context.load(SHORTEST))
            context.synchronize()
            after = driver.counters()
            return [(after[name] - before[name]) / jobs for name in ("cycles", "engine_cycles")]

        for context in (driver.context, driver.open_context(4096)):
            assert cycles_of(context, 200)[0] < 250
            total, engine = cycles_of(context, 1)
            assert engine < total < engine + 200
            for polls in range(1, 6):
                driver.transport.read([0] * polls)
                assert cycles_of(context, 1) == [total, engine]


def test_a_small_job_takes_two_round_trips_besides_reading_its_result(driver, context, rng):
    trips, read = [], driver.transport.read
    driver.transport.read = lambda addresses: trips.append(addresses) or read(addresses)
    Product(context, rng).check()
    assert len(trips) == 2


@pytest.mark.parametrize(
    ("address", "value", "error", "message"),
    [
        (HOST["magic"].address, 0xFFFF_FFFF, DeviceNotFound, "reads all ones"),
        (HOST["magic"].address, 0, DeviceNotFound, "is not a tilemac.*0x00000000"),
        (HOST["version"].address, 99, FirmwareMismatch, "interface version 99"),
        (HOST["config_rows"].address, 0, FirmwareMismatch, "rows must be from 2"),
        (MAILBOX["firmware_version"].host, 99, FirmwareMismatch, "firmware is of version 99"),
        (HOST["status"].address, 0, DeviceTimeout, "left a burst unanswered"),
    ],
)
def test_a_device_that_cannot_be_opened_is_named_and_let_go(address, value, error, message):
    transport, closed = connect_tiny("model"), []
    transport.close = lambda: closed.append(True)
    falsify(transport, {address: value})
    with pytest.raises(error, match=message):
        Driver(transport)
    assert closed


@pytest.mark.parametrize(("session", "message"), [(0, "was reset"), (0xFFFF_FFFF, "all ones")])
def test_a_device_that_was_reset_or_went_away(driver, context, rng, session, message):
    finished = Product(context, rng)
    finished.check()
    waiting = Product(context, rng)
    driver.transport.write(HOST["session"].address, [session])
    for use in (finished.result, waiting.fence.wait, lambda: context.allocate(1), driver.info):
        with pytest.raises(DeviceNotFound, match=message):
            use()


def test_a_device_that_stops_working_times_out_and_is_started_again(driver, context, rng):
    driver.transport.timeout //= 20
    kept = Product(context, rng)
    kept.check()
    write, doorbell = driver.transport.write, HOST["doorbell"].of(0)
    driver.transport.write = lambda address, values: address == doorbell or write(address, values)
    lost = Product(context, rng)
    driver.transport.write = write
    number = lost.fence.number
    for _ in range(2):
        with pytest.raises(DeviceTimeout, match=f"wanted fence {number} .* saw {number - 1}"):
            lost.fence.wait()
    Product(context, rng).check()
    kept.check()


def test_opening_stops_a_job_left_running(driver, context, rng):
    left = [context.submit(context.load(busy_for(60_000_000))) for _ in range(3)]
    driver.transport.wait()
    second = Driver(driver.transport)
    Product(second.context, rng).check()
    with pytest.raises(DeviceNotFound, match="opened by another driver"):
        left[0].wait()


def test_a_closed_device(driver, context, rng):
    product = Product(context, rng)
    driver.close()
    driver.close()
    for use in (product.fence.wait, product.result, driver.counters, context.timestamp):
        with pytest.raises(ValueError, match="is closed"):
            use()
    product.buffers[0].free()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_refused_and_harms_nothing(driver, context, rng):
    product = Product(context, rng)

    def child():
        for use in (product.fence.wait, product.result, lambda: context.allocate(1)):
            with pytest.raises(TilemacError, match="after a fork"):
                use()
        driver.close()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    product.check()
