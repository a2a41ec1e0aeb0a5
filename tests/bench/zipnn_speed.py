"""usage: zipnn_speed.py DTYPE FILE...

What codec_speed does, with ZipNN. It runs in the environment that has that package.
"""

import sys
import time
from pathlib import Path

from zipnn import ZipNN


def main() -> None:
    coder = ZipNN(bytearray_dtype=sys.argv[1], threads=1)
    originals = [Path(path).read_bytes() for path in sys.argv[2:]]
    inputs = [bytearray(original) for original in originals]
    for _ in sys.stdin:
        start = time.process_time()
        frames = [coder.compress(data) for data in inputs]
        packed = time.process_time()
        restored = [coder.decompress(frame) for frame in frames]
        unpacked = time.process_time()
        assert all(map(bytes.__eq__, originals, map(bytes, restored)))
        stored = sum(map(len, frames))
        del frames, restored
        for data, original in zip(inputs, originals, strict=True):
            data[:] = original  # ZipNN rearranges its input in place.
        print(stored, packed - start, unpacked - packed, flush=True)


if __name__ == "__main__":
    main()
