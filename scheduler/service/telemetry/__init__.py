"""What the process tells of itself: Events, logs, metrics and probes."""
