"""The admission webhook: it sees Bindings, allocations and taint evictions of others before they are stored."""
