"""Room that is held for a pod or a gang that has waited long, until the pods in its way have ended."""
