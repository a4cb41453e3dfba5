"""Places pods: the deciding loop, and the writes that follow its decisions."""
