"""All that a rule in another package may import from podberth. docs/python-rules.md describes it."""

from scheduler.placement.rules.user import NodeView as Node
from scheduler.placement.rules.user import PodView as Pod

__all__ = ["Node", "Pod"]
