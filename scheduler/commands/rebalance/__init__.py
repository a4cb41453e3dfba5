"""Moves running pods that break a rule of their own, or that make the load lopsided."""
