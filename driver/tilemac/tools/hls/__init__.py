"""The tools around the HLS compiler: loading a function, co-simulation, synthesis, reports."""
