"""From a netlist to a program that runs one clock cycle, and skips the parts that are idle.

`lower` turns Amaranth's netlist into `logic` on machine words. `blocks` moves each operation under
the enables that need it, `order` lets registers be overwritten in place, and `activity` skips each
module in which nothing can change. The `program` is then written as C++ or as Verilog.
"""
