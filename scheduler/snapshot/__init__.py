"""Files and the live cluster, read and merged for a command."""
