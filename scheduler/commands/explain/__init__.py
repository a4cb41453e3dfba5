"""`explain`: why a pod goes where it goes, or what became of it."""
