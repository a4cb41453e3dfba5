"""What the API server refuses to create, and what it would ask others about."""
