"""From the tile IR to commands. `lower` lists the passes."""
