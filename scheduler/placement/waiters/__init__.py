"""Finds the reservations for the pods and gangs that have waited long."""
