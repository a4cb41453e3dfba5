"""`drain`: empties nodes, at once or in waves around a command."""
