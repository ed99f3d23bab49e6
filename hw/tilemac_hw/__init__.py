"""The gateware, in Amaranth. Importing the package itself does not load Amaranth."""
