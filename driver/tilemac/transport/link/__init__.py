"""A board behind a line that can lose and damage bytes: a serial port, or UDP."""
