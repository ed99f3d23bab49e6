"""The control block: the host's registers, the RV32I core with its RAM, and the staging of jobs."""
