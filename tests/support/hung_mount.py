"""A FUSE file system that has stopped answering. Needs root."""

import ctypes
import os
import select
import struct
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_GETATTR, _INIT = 3, 26
_REQUEST_BYTES = 1 << 20


@contextmanager
def mount_hung(folder: Path, *, answers_for_root: bool = False) -> Iterator[None]:
    """Hides `folder` behind a mount that takes no request.

    With `answers_for_root` it gives its root's attributes, and takes all other requests but keeps
    them. The kernel lets no signal end the wait for such a request.
    """
    folder.mkdir(parents=True, exist_ok=True)
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
    assert ctypes.CDLL(None).mount(b"hung", bytes(folder), b"fuse", 0, options) == 0
    ending = threading.Event()
    server = threading.Thread(target=_serve_root, args=(device, ending))
    if answers_for_root:
        server.start()
    try:
        yield
    finally:
        ending.set()
        if answers_for_root:
            server.join()
        os.close(device)
        subprocess.run(["umount", "--lazy", "--no-canonicalize", folder], check=True)


def _serve_root(device: int, ending: threading.Event) -> None:
    answers = {
        _INIT: struct.pack("4I2HI40x", 7, 26, 0, 0, 16, 16, 4096),
        _GETATTR: struct.pack("Q8xQ52xII20x", 3600, 1, 0o40755, 2),
    }
    while not ending.is_set():
        if select.select([device], [], [], 0.1)[0]:
            operation, number = struct.unpack_from("4xIQ", os.read(device, _REQUEST_BYTES))
            if answer := answers.get(operation):
                os.write(device, struct.pack("IiQ", 16 + len(answer), 0, number) + answer)
