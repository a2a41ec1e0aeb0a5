"""Lets two processes compare what they have computed."""

import hashlib
from collections.abc import Iterable
from typing import Any


def fingerprint(arrays: Iterable[Any]) -> str:
    """Equal for NumPy arrays that are equal bit for bit."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
