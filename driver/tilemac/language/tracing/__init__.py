"""From a kernel's Python to the tile IR, one program at a time.

recorder        notes each operation as a node of a `graph`
graph, nodes    cut blocks at the edges of arrays, and find the parts that some store needs
recipes         says how each operation is made from the vector unit's stages
chains          folds those stages into as few maps as is exact
emitter         writes the operations
"""
