"""Simulated boards: the virtual one from its pins inward, and `sim?board=`, which has no link."""
