"""Evicts pods for taints, unless something holds them."""
