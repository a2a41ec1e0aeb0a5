"""The gguf package's writer and reader."""

from pathlib import Path

import gguf
import numpy as np

from frameworks.programs.fingerprint import fingerprint


def save(folder: Path) -> str:
    """Leaves tiny.gguf, with plain and quantized tensors. The last one ends with padding."""
    folder.mkdir(parents=True)
    values = np.random.default_rng(0).standard_normal((3, 64), dtype=np.float32)
    writer = gguf.GGUFWriter(folder / "tiny.gguf", "llama")
    writer.add_block_count(1)
    writer.add_token_list(["a", "b", "c"])
    tensors = []
    for kind in "F32", "F16", "Q4_0", "Q8_0":
        tensors.append(gguf.quantize(values, gguf.GGMLQuantizationType[kind]))
        writer.add_tensor(f"{kind}.weight", tensors[-1], raw_dtype=gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return fingerprint(tensors)


def load(file: Path) -> str:
    return fingerprint(tensor.data for tensor in gguf.GGUFReader(file).tensors)
