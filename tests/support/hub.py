"""Fills a Hugging Face cache as a download does, without the network."""

import hashlib
import os
from pathlib import Path

from support.samples import write
from support.trees import files

_LARGE_FILE_SUFFIXES = (".safetensors", ".parquet")


def add_snapshot(
    cache: Path,
    repository: str,
    upstream: Path,
    *,
    ref: str = "main",
    kind: str = "models",
    shared_store: bool = False,
) -> Path:
    """Caches the files of `upstream` as a commit of `repository`; returns the snapshot's folder.

    With `shared_store`, a large file's blob is a second link, which leaves the repository's folder.
    """
    folder = cache / "--".join([kind, *repository.split("/")])
    data = {name: path.read_bytes() for name, path in sorted(files(upstream).items())}
    snapshot = folder / "snapshots" / hashlib.sha1(b"".join(data.values())).hexdigest()
    for name, content in data.items():
        is_large = name.endswith(_LARGE_FILE_SUFFIXES)
        git_blob = hashlib.sha1(b"blob %d\0" % len(content) + content)
        blob = folder / "blobs" / (hashlib.sha256(content) if is_large else git_blob).hexdigest()
        if is_large and shared_store:
            key = hashlib.blake2s(content).hexdigest()  # Like Xet's: 64 digits, but no SHA-256.
            _link(blob, write(cache / "blobs" / key[:2] / key, content))
        elif not blob.exists():
            write(blob, content)
        _link(snapshot / name, blob)
    write(folder / "refs" / ref, snapshot.name)
    return snapshot


def _link(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(os.path.relpath(target, link.parent))
