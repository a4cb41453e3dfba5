"""The cluster table, the queue and the decision. No I/O, no clock."""
