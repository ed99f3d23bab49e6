"""The engine: it fetches commands, and runs them on the load, matrix and store units."""
