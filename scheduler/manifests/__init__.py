"""Reading users' files, and the API server's defaults."""
