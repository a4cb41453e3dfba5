"""One-off work on a live cluster."""
