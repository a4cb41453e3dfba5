"""`evictions`: the countdowns of NoExecute taints, as an onlooker can work them out."""
