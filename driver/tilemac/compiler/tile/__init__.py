"""The tile IR: its operations, the builder that checks them, and their text."""
