"""Pods that are booked all at once or not at all."""
