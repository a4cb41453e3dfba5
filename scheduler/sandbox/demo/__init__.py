"""The everyday scenarios, played and checked on a local control plane."""
