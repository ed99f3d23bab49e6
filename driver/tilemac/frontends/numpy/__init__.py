"""`tilemac.compile`: a NumPy function, traced into a plan, and that lowered into the graph."""
