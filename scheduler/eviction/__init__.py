"""Taint clocks and deadlines. No I/O, no clock."""
