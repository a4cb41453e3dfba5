"""Questions put to placement and eviction: explain, plan, lint."""
