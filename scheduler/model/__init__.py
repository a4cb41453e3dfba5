"""Slim typed records of Kubernetes objects, and the arithmetic on them."""
