"""The garbage collector's policy: it is spared a cluster's millions of lasting objects, until they are let go."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting() -> Iterator[None]:
    """For building many objects that last: the cycle collector would go through them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def let_go() -> None:
    """Frees what was built to last and is no longer used. Call it before building the like again."""
    gc.unfreeze()
    gc.collect()
