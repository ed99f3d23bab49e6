"""The vector unit's float32 lanes, which run `FloatVector`."""
