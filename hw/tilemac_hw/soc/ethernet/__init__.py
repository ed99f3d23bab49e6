"""The board's end of the link over Ethernet, behind a PHY with an RMII interface."""
