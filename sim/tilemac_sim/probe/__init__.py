"""The device `sim:probe`: the same RTL, cycle for cycle, with its signals open to view."""
