"""The vector unit, which is part of the store unit. Start with `unit`."""
