"""Making room for a pod by deleting pods of lower priority, and keeping that room for it."""
