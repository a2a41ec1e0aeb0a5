"""Writes the checkpoints of bench_export.py. It runs under $STAGE_FRAMEWORKS_PYTHON.

usage: export_checkpoints.py FOLDER WIDTH CASE

The model has the matrices of a Llama of seven layers, in F32. A width of 2048 makes 2.06 GB.
"""

import sys
from pathlib import Path
from typing import Any

import torch
from torch.distributed.checkpoint import DefaultSavePlanner, FileSystemWriter, SavePlan
from torch.distributed.checkpoint.default_planner import create_default_global_save_plan
from torch.distributed.checkpoint.metadata import (
    ChunkStorageMetadata,
    MetadataIndex,
    TensorProperties,
)
from torch.distributed.checkpoint.planner import TensorWriteData, WriteItem, WriteItemType

LAYERS = 7


def shapes(width: int) -> dict[str, tuple[int, int]]:
    layer = dict.fromkeys("qkvo", (width, width))
    layer |= {"gate": (3 * width, width), "up": (3 * width, width), "down": (width, 3 * width)}
    inner = {f"layer{i}_{name}": shape for i in range(LAYERS) for name, shape in layer.items()}
    return {"embed": (16 * width, width), **inner, "head": (16 * width, width)}


class Slicer(DefaultSavePlanner):  # type: ignore[misc]
    def __init__(self, tensors: dict[str, Any]) -> None:
        super().__init__()
        self.tensors = tensors

    def resolve_data(self, item: Any) -> Any:
        box = zip(item.tensor_data.chunk.offsets, item.tensor_data.chunk.sizes, strict=True)
        part = tuple(slice(start, start + size) for start, size in box)
        return self.tensors[item.index.fqn][part].contiguous()


def write_dcp(folder: Path, state: dict[tuple[str, ...], Any], ranks: int, dim: int) -> None:
    """Has PyTorch's own writer save each rank's part in turn, so that no ranks need to run."""
    tensors = {".".join(path): tensor for path, tensor in state.items()}

    def item(name: str, rank: int) -> Any:
        whole = tensors[name]
        start, size = [0, 0], list(whole.shape)
        start[dim] = rank * size[dim] // ranks
        size[dim] = (rank + 1) * size[dim] // ranks - start[dim]
        chunk = ChunkStorageMetadata(torch.Size(start), torch.Size(size))
        data = TensorWriteData(chunk, TensorProperties(whole.dtype), whole.shape)
        return WriteItem(MetadataIndex(name, start), WriteItemType.SHARD, tensor_data=data)

    plans = [SavePlan([item(name, rank) for name in tensors]) for rank in range(ranks)]
    plans, metadata = create_default_global_save_plan(plans)
    metadata.planner_data = dict(zip(tensors, state, strict=True))
    folder.mkdir(parents=True)
    writer = FileSystemWriter(folder, sync_files=False)
    writer.set_up_storage_writer(True)
    plans = writer.prepare_global_plan(plans)
    writer.finish(metadata, [writer.write_data(plan, Slicer(tensors)).wait() for plan in plans])


def write_zero3(folder: Path, width: int) -> None:
    """Trains for one step on two ranks."""
    from frameworks.programs.tiny_torch import on_ranks
    from frameworks.programs.with_export_zero import new_engine

    class Model(torch.nn.ModuleDict):  # type: ignore[misc]
        def forward(self) -> Any:
            ones = torch.ones(1, 16 * width, dtype=torch.bfloat16)
            return sum(layer(ones[:, : layer.in_features]).mean() for layer in self.values())

    def work() -> str:
        layers = {
            name: torch.nn.Linear(columns, rows, dtype=torch.bfloat16)
            for name, (rows, columns) in shapes(width).items()
        }
        engine = new_engine(Model(layers), 3, bf16=True, bucket=50_000_000)
        engine.backward(engine())
        engine.step()
        engine.save_checkpoint(str(folder.parent), folder.name)
        return ""

    on_ranks(2, work)


def main() -> None:
    folder, width, case = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    if case == "zero3":
        return write_zero3(folder, width)
    torch.manual_seed(0)
    kind, ranks = case.split("-")
    if kind == "huge":
        rows = sum(a * b for a, b in shapes(width).values()) // (8 * width)
        return write_dcp(folder, {("model", "w"): torch.rand(rows, 8 * width)}, int(ranks), 1)
    weights = {f"{name}.weight": torch.rand(shape) for name, shape in shapes(width).items()}
    state: dict[tuple[str, ...], Any] = {("model", name): one for name, one in weights.items()}
    for moment in "exp_avg", "exp_avg_sq":
        state |= {("optimizer", "state", name, moment): one for name, one in weights.items()}
    return write_dcp(folder, state, int(ranks), 0)


if __name__ == "__main__":
    main()
