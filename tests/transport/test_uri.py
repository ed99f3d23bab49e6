import pytest

from tilemac.transport import Uri, connect
from tilemac.transport.uri import size


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sim", Uri("sim")),
        (" SIM:cxxrtl?\n", Uri("sim", "cxxrtl")),
        ("sim?seed=7&stall=0.3&", Uri("sim", "", {"seed": "7", "stall": "0.3"})),
        ("serial:/dev/serial/by-path/a:1.0", Uri("serial", "/dev/serial/by-path/a:1.0")),
        ("sim?vcd=C:\\my runs\\é+1=2#.vcd", Uri("sim", "", {"vcd": "C:\\my runs\\é+1=2#.vcd"})),
        ("sim?vcd=a%26b%25.vcd", Uri("sim", "", {"vcd": "a&b%.vcd"})),
    ],
)
def test_parsing_and_printing(text, expected):
    assert Uri.parse(text) == expected == Uri.parse(str(expected))


@pytest.mark.parametrize("text", ["1572864", "1536KiB", "1536k", "1.5 MB", "1.5mib"])
def test_sizes(text):
    assert size(0, 1 << 32)(text) == 3 << 19


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a device URI"),
        ("/dev/ttyUSB0", "write serial:/dev/ttyUSB0"),
        ("gpu", "unknown device 'gpu'.*model.*sim"),
        ("sim:icarus", "unknown simulator 'icarus'.*sim:verilator"),
        ("sim?latncy=3", "unknown option 'latncy'.*latency"),
        ("sim?borad=ulx3s-85f", "unknown option 'borad'.*board, cycles, signals"),
        ("sim?latency", "'latency'.*no value"),
        ("sim?seed=1&seed=2", "'seed' appears twice"),
        ("sim?latency=0", "latency must be a whole number from 1 to 50000, not '0'"),
        ("sim?latency=50001", "not '50001'"),
        ("sim?latency=fast", "not 'fast'"),
        ("sim?seed=-1", "seed must be"),
        ("sim?stall=30%", "stall must be a number from 0 to 1"),
        ("sim?stall=nan", "stall must be"),
        ("sim?memory=5GiB", "memory must be a size"),
        ("sim?memory=5000", "multiple of 4096"),
        ("sim?vcd=no/such/folder.vcd", "vcd must be a file in a folder that exists"),
        ("sim?firmware=no.elf", "no.elf"),
    ],
)
def test_a_bad_uri_names_its_cause(text, message):
    with pytest.raises(ValueError, match=message):
        connect(text)


def test_a_uri_is_a_string():
    with pytest.raises(TypeError, match="not 0"):
        connect(0)
