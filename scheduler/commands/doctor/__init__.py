"""`podberth doctor`: looks for faults in how podberth is set up on a live cluster. It changes nothing."""
