"""The writers of data sets. Each leaves its files in a folder of its own under `top`."""

import subprocess
import tarfile
from pathlib import Path

import datasets
import numpy as np
import onnx
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import torch
import webdataset


def tables(top: Path) -> None:
    table = pa.table(
        {"n": range(9000), "word": pa.array(["a", "b", "c"] * 3000).dictionary_encode()}
    )
    pyarrow.parquet.write_table(table, top / "train.parquet", row_group_size=1000)
    pyarrow.feather.write_feather(table, top / "train.feather")
    for name, opener in ("file.arrow", pa.ipc.new_file), ("stream.arrow", pa.ipc.new_stream):
        with opener(top / name, table.schema) as writer:
            writer.write_table(table, max_chunksize=1000)


def saved(top: Path) -> None:
    rows = datasets.Dataset.from_dict({"text": [f"row {n}" for n in range(9000)]})
    splits = datasets.DatasetDict(train=rows, test=rows.select(range(10)))
    splits.save_to_disk(str(top), num_shards={"train": 3, "test": 1})


def shards(top: Path) -> None:
    noise = np.random.default_rng(0).bytes(30_000)
    with webdataset.ShardWriter(str(top / "shard-%03d.tar"), maxcount=10, verbose=0) as writer:
        for number in range(20):
            writer.write({"__key__": f"{number:0120}", "txt": "a caption", "bin": noise})
    members = top.parent / "members"
    with tarfile.open(top / "shard-000.tar") as shard:
        shard.extractall(members, filter="data")
    for form in "gnu", "posix":
        subprocess.run(
            ["tar", "-cf", top / f"{form}.tar", "-H", form, "-C", members, "."], check=True
        )


def tokens(top: Path) -> None:
    from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder

    for name, dtype, mode in ("text", np.uint16, None), ("images", np.int32, 1):
        builder = IndexedDatasetBuilder(str(top / f"{name}.bin"), dtype, multimodal=bool(mode))
        for length in range(1, 100):
            builder.add_item(torch.arange(length), mode or 0)
            builder.end_document()
        builder.finalize(str(top / f"{name}.idx"))


def models(top: Path) -> None:
    for name, is_external in ("whole", False), ("external", True):
        weights = [onnx.numpy_helper.from_array(np.ones((99, 99), np.float32), n) for n in "ab"]
        result = onnx.helper.make_tensor_value_info("c", onnx.TensorProto.FLOAT, [99, 99])
        node = onnx.helper.make_node("MatMul", ["a", "b"], ["c"])
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "g", [], [result], weights))
        path = top / f"{name}.onnx"
        onnx.save(model, path, save_as_external_data=is_external, location=f"{name}.onnx.data")
