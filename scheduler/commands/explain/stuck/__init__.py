"""Workloads that stay short although a scheduler is not at fault, and the commands that cure them."""
