"""The running process: watches in, writes out, metrics and health."""
