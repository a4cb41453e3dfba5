"""The garbage collector's policy: it is spared a cluster's millions of lasting objects, until they are let go."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_OBJECTS = 50_000  # Collected so many at a time. Python's 700 are far fewer than one forecast makes and drops.


@contextmanager
def lasting() -> Iterator[None]:
    """For building many objects that last: the cycle collector would go through them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
        if was_enabled:
            gc.enable()


def let_go() -> None:
    """Frees what was built to last and is no longer used. Call it before building the like again."""
    gc.unfreeze()
    gc.collect()
