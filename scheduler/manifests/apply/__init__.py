"""What applying a manifest makes of the stored object, and what the API server then says to it."""
