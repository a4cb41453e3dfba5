"""Sharing nodes with other schedulers: their Bindings and allocations, and whose turn it is."""
