"""Speed and memory, as ratios to the real kube-scheduler in the same run. See docs/performance.md."""
