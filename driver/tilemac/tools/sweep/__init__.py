"""A search of the design space: many Configs on many workloads.

space     reads the TOML file
figures   what a worker computes: one Config's area, or its cycles on one workload
cluster   runs those on Dask
journal   keeps each result as it arrives, so that a sweep can resume
run       joins the four
table     the CSV file, and each Config's place among the others
plot      the Pareto plot
"""
