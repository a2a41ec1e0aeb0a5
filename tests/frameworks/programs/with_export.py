"""Real saves of PyTorch for `promote --safetensors`, each with what its own converter gives."""

from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

from frameworks.programs.tiny_torch import new_optimizer, on_ranks

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


class UnevenModel(torch.nn.Module):  # type: ignore[misc]
    """No size divides by two or three. It has tied and frozen parameters, and buffers."""

    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.embed = torch.nn.Embedding(11, 7)
        self.frozen = torch.nn.Linear(7, 13).requires_grad_(False)
        self.mix = torch.nn.Linear(13, 7)
        self.gate = torch.nn.Linear(7, 1)
        self.head = torch.nn.Linear(7, 11, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("scale", torch.rand(7))
        self.register_buffer("seen", torch.tensor(5))
        self.register_buffer("mask", torch.rand(3, 5) > 0.5)

    def forward(self, tokens: Any) -> Any:
        hidden = self.mix(self.frozen(self.embed(tokens)))
        return (self.head(hidden) * self.gate(hidden) * self.scale[0]).square().mean()


def expected_file(save: Path) -> Path:
    return save.parent.parent / "expected.pt"


def convert_dcp(save: Path, key: str | None) -> None:
    dcp_to_torch_save(save, expected_file(save))
    state = torch.load(expected_file(save), weights_only=False)
    if key is None:
        state = {name: value for name, value in state.items() if torch.is_tensor(value)}
    torch.save(state if key is None else state[key], expected_file(save))


def save_fsdp(save: Path, ranks: int, flat: bool = False) -> None:
    """With `flat`, the model's names lie beside the other keys, as torchtitan has them."""

    def work() -> str:
        model = fully_shard(UnevenModel(), mesh=init_device_mesh("cpu", (ranks,)))
        optimizer = new_optimizer(model)
        model(torch.arange(11)).backward()
        optimizer.step()
        weights, moments = get_state_dict(model, optimizer)
        rest = {"optimizer": moments, "train_state": {"step": torch.tensor(1)}, "note": "text"}
        dcp.save(rest | (weights if flat else {"model": weights}), checkpoint_id=save)
        return ""

    on_ranks(ranks, work)
    convert_dcp(save, None if flat else "model")


def odd_tensors() -> dict[str, Any]:
    torch.manual_seed(0)
    base = torch.randn(9, 7)
    kinds = [torch.float64, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2]
    kinds += [torch.complex64, torch.int64, torch.int32, torch.int16, torch.int8, torch.bool]
    return {f"as.{kind}": (base * 9).to(kind) for kind in kinds} | {
        "view.transposed": base.t(),
        "view.part": base[2:, 1::2],
        "view.expanded": base[0].expand(5, 7),
        "channels.last": torch.randn(2, 3, 5, 7).to(memory_format=torch.channels_last),
        "no.dimensions": torch.tensor(1.5),
        "no.elements": torch.zeros(0, 3),
    }


def save_grid(save: Path, mesh: list[int]) -> None:
    """Cuts tensors across rows, across columns, in both ways and not at all."""

    def work() -> str:
        devices = init_device_mesh("cpu", tuple(mesh))
        state = odd_tensors()
        cuts = [Shard(0), Shard(1), Shard(2), Replicate()]
        for first in range(len(cuts)):
            placements = [cuts[(first + axis) % len(cuts)] for axis in range(len(mesh))]
            state[f"cut.{first}"] = distribute_tensor(torch.randn(5, 7, 11), devices, placements)
        wide = torch.randn(701, 1901)  # It is larger than a piece.
        state["cut.wide"] = distribute_tensor(wide, devices, [Shard(1)] * len(mesh))
        dcp.save({"app": {"model": state}}, checkpoint_id=save)
        return ""

    on_ranks(torch.Size(mesh).numel(), work)
    convert_dcp(save, "app")
    torch.save(torch.load(expected_file(save))["model"], expected_file(save))


def save_file(save: Path) -> None:
    model = UnevenModel()
    optimizer = new_optimizer(model)
    model(torch.arange(11)).backward()
    optimizer.step()
    weights = model.state_dict(keep_vars=True) | odd_tensors()
    weights["with.attribute"] = torch.randn(3)
    weights["with.attribute"].note = 1
    save.parent.mkdir(exist_ok=True)
    rest = {"optimizer": optimizer.state_dict(), "loss": torch.tensor(0.5), "epoch": 1}
    torch.save(rest | {"model_state_dict": weights}, save)
    torch.save(weights, expected_file(save))


def save_module(save: Path) -> None:
    save.parent.mkdir(exist_ok=True)
    model = torch.nn.Linear(2, 2)
    torch.save({"model": model, "ema": model.state_dict(), "loss": torch.tensor(0.5)}, save)


def save_hard_values(save: Path, dtype: str) -> None:
    """Every 8- and 16-bit value, and the wider ones at and next to each tie, that `dtype` holds."""
    patterns = torch.arange(-(2**15), 2**15, dtype=torch.int16)
    values = {str(kind): patterns.view(kind) for kind in (torch.float16, torch.bfloat16)}
    ties = []
    for narrow in values.values():
        steps = narrow.double()[narrow.isfinite()].unique()
        steps = torch.cat([steps, steps[-1:] * 2 - steps[-2:-1]])
        ties.append((steps[1:] + steps[:-1]) / 2)
    for kind in torch.float8_e4m3fn, torch.float8_e5m2:
        values[str(kind)] = torch.arange(256, dtype=torch.uint8).view(kind)
    torch.manual_seed(0)
    for kind, bits in (torch.float32, torch.int32), (torch.float64, torch.int64):
        at_ties = torch.cat(ties).to(kind).view(bits)
        steps = [-1, 0, 1] + ([-(2**28), 2**28, 2**28 + 1] if kind == torch.float64 else [])
        anywhere = torch.randint(-(2**31), 2**31, (2**16,), dtype=torch.int32).view(bits)
        values[str(kind)] = torch.cat([at_ties + step for step in steps] + [anywhere]).view(kind)
    for name, all_values in values.items():
        overflows = all_values.to(DTYPES[dtype]).isinf() & ~all_values.double().isinf()
        values[name] = all_values[~overflows]
    save.parent.mkdir(exist_ok=True)
    torch.save(values, save)
    torch.save(values, expected_file(save))


def compare(item: Path, save: str, dtype: str | None = None) -> dict[str, Any]:
    """Compares bit for bit, except that a converted NaN may be any NaN."""
    expected = torch.load(expected_file(Path(save)))
    found: dict[str, Any] = {}
    for file in item.glob("*.safetensors"):
        found |= load_file(file)

    def is_equal(ours: Any, theirs: Any) -> bool:
        if dtype and theirs.is_floating_point():
            theirs = theirs.to(DTYPES[dtype])
            ours, theirs = (one.masked_fill(one.isnan(), torch.nan) for one in (ours, theirs))
        raw = [one.detach().flatten().contiguous().view(torch.uint8) for one in (ours, theirs)]
        return (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape) and torch.equal(*raw)

    common = found.keys() & expected.keys()
    return {
        "different": sorted(name for name in common if not is_equal(found[name], expected[name])),
        "missing": sorted(expected.keys() - common),
        "extra": sorted(found.keys() - common),
    }
