"""What `tilemac verilog` writes: the block, and all that a chip with no Python needs beside it.

folder            the list of files, and the version of that format
merging           what becomes of the files that the folder already holds
block             the Verilog, from the netlist
ports, memories   the two things that it changes in the netlist: attributes, and RAMs as modules
registers, ipxact the register map as SystemRDL, and the whole block as IP-XACT
c_sources         the firmware and the export's constants, as C
files/            what is copied as it is: the C driver, its example, and the LiteX wrapper
"""
