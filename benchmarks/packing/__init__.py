"""`capacity spare` and `rebalance --make-room` against an integer program."""
