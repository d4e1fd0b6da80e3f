"""How much of a long walk a test takes. `TENSORC_FULL_WALK=1` takes all of it."""

import os
import random
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

FULL_WALK = os.environ.get("TENSORC_FULL_WALK") == "1"
SEED = int(os.environ.get("TENSORC_WALK_SEED", "0"))

Item = TypeVar("Item")


def covering(items: Sequence[Item], *keys: Callable[[Item], Hashable]) -> list[Item]:
    """A seeded sample in which each key takes every value that it takes in `items`."""
    if FULL_WALK:
        return list(items)
    seen: set[tuple[int, Hashable]] = set()
    shuffled = random.Random(SEED).sample(list(items), len(items))
    sample = []
    # Items that are new in more ways go first, which keeps the sample small.
    for least in range(len(keys), 0, -1):
        for item in shuffled:
            fresh = {(place, key(item)) for place, key in enumerate(keys)} - seen
            if len(fresh) >= least:
                seen |= fresh
                sample.append(item)
    return sample
