"""The virtual board: a board's gateware from its UART's pins inward, behind a pseudo-terminal."""
