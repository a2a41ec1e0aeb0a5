"""Chooses between a seeded quick share of a test's cases and all of them."""

import os

SEED = int(os.environ.get("STAGE_SEED", "0"))


def cases(quick: int, long: int) -> int:
    return long if "STAGE_LONG" in os.environ else quick
