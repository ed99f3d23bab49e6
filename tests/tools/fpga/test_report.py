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
