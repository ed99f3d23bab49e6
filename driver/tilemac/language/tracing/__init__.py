"""From a kernel's Python to the tile IR, one program at a time.

`recorder` notes each operation as a node. `graph` and `nodes` cut blocks at the edges of arrays,
find the parts that some store needs, and hand those to the fuser in `compiler/vector`. The
files that begin with float_ add what runs on the float lanes.
"""
