"""The answers of `ui`."""
