"""Drive the generated Verilog from cocotb. It needs the packages cocotb and cocotbext-axi.

`launch.run_bench` builds and starts a simulator. Inside it, `bench.Bench` wires bus models to the
accelerator's ports, and `transport.CocotbTransport` puts the real driver on top of them.
"""
