"""Real ZeRO saves for `promote --safetensors`, each with what DeepSpeed's own converter gives."""

from pathlib import Path
from typing import Any

import deepspeed
import torch
from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint

from frameworks.programs.tiny_torch import on_ranks
from frameworks.programs.with_export import UnevenModel, expected_file

# Gloo does the same as this extension, which would take minutes to compile.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def new_engine(model: Any, zero: int, bf16: bool = False, bucket: int = 64) -> Any:
    trained = [one for one in model.parameters() if one.requires_grad]
    groups = [{"params": [one for one in trained if one.dim() == dims]} for dims in (2, 1)]
    sizes = ("reduce_bucket_size", "allgather_bucket_size", "sub_group_size")
    config = {
        "train_micro_batch_size_per_gpu": 1,
        "zero_optimization": {"stage": zero} | dict.fromkeys(sizes, bucket),
        "bf16": {"enabled": bf16},
    }
    optimizer = torch.optim.AdamW(groups, lr=1e-4)
    return deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]


def save(tag: Path, ranks: int, zero: int, bf16: bool) -> None:
    def work() -> str:
        engine = new_engine(UnevenModel(), zero, bf16)
        for _ in range(2):
            engine.backward(engine(torch.arange(11)))
            engine.step()
        engine.save_checkpoint(str(tag.parent), tag.name)
        return ""

    on_ranks(ranks, work)
    state = dict(get_fp32_state_dict_from_zero_checkpoint(str(tag.parent)))
    if zero == 1:  # The converter loses the frozen parameters.
        frozen = UnevenModel().to(torch.bfloat16 if bf16 else torch.float32).frozen
        state = frozen.state_dict(prefix="frozen.") | state
    torch.save(state, expected_file(tag))
