"""`tilemac asic`: the exported block in a library of standard cells, with no wires.

mapping   Yosys and ABC, into a netlist of cells and its statistics
timing    OpenSTA's slowest path through that netlist
report    area by block, with the RAMs' bits apart
"""
