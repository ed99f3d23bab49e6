"""The matrix unit. Read `unit`, then `feeders`, then `array`."""
