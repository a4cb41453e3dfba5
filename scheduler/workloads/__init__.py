"""Whose pod a pod is, how many a workload wants, its next pod, and how an apply changes it. No I/O, no clock."""
