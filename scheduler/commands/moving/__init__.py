"""What `dedicate`, `drain` and `rebalance` share: closing nodes, evicting pods and waiting for them."""
