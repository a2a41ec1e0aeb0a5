"""What tests must do differently under scripts/sanitize."""

import os

SANITIZER = os.environ.get("STAGE_SANITIZED")  # "address", "thread", or None.


def memory_cap(size: int) -> list[str]:
    """A wrapper under which `stage` fails if it asks for more than `size` bytes.

    A sanitizer reserves terabytes as it starts, so there it is the sanitizer that refuses any one
    allocation of that size.
    """
    if SANITIZER is None:
        return ["prlimit", f"--data={size}"]
    option = f"max_allocation_size_mb={size >> 20}"
    return ["env", f"ASAN_OPTIONS={option}", f"TSAN_OPTIONS={option}"]
