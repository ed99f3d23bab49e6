"""The contract between gateware, firmware and driver, in plain Python.

Every register, field, opcode and fault code is declared here once. The gateware's decoders, the
encoder, the C header and the reference tables derive from these declarations.
"""
