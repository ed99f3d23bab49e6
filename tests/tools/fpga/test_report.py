import pytest

from tilemac.tools.fpga import report


def test_each_clock_gets_its_own_path_though_one_name_holds_the_other():
    def path(net):
        steps = [
            {"type": "clk-to-q", "delay": 0.5, "to": {"cell": f"{net}.start_DFF_Q"}},
            {"type": "routing", "delay": 2.0, "to": {"cell": f"{net}.end_DFF_Q"}},
        ]
        return {"from": f"posedge {net}", "to": f"posedge {net}", "path": steps}

    found = {
        "fmax": {"core_clk": {"achieved": 40.0}, "clk": {"achieved": 90.0}},
        "critical_paths": [path("core_clk"), path("clk")],
    }
    clocks = report.clocks(found, 54)
    slowest = {"from": "clk.start", "to": "clk.end", "logic_ns": 0.5, "routing_ns": 2.0}
    assert clocks["main"] == (54, 90.0, slowest)
    assert clocks["core"][:2] == (27, 40.0)
    assert clocks["core"].critical_path["from"] == "core_clk.start"


def violation(total, sink):
    return f"""Warning: Hold/min time violation for clock 'posedge clk':
Info:       type curr  total name
Info:   clk-to-q  0.20  0.20 Source a_DFF_Q.Q
Info:       hold -0.12 {total:5.2f} Source {sink}
"""


@pytest.mark.parametrize(
    ("count", "paths", "phrase"),
    [
        (0, [], None),
        (1, [(-0.06, "design.b_DFF_Q.D")], "data reaches design.b too soon"),
        (1, [(-0.001, "design.b_DFF_Q.D")], "data reaches design.b too soon"),
        (2, [(0.25, "ram.0.0.ADB8"), (-0.3, "c_DFF_Q.D")], "data reaches c too soon"),
        (2, [(0.25, "ram.0.0.ADB8")] * 2, None),
        (
            11,
            [(0.25, "ram.0.0.ADB8")] * 10,
            "nextpnr counts 11, and shows too few to rule them out",
        ),
    ],
)
def test_hold_violations_are_read_from_the_log(count, paths, phrase):
    heading = f"Info: {count} Hold/min time violations (showing 10 worst paths):\n" * bool(count)
    assert report.hold_violation(heading + "".join(violation(*path) for path in paths)) == phrase
