"""`podberth ui`: one read-only page that shows the answers of `commands`."""
