"""Trains the published GPT-2 for two steps on two ranks, and gives the logits of the live model."""

from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from frameworks.programs.tiny_torch import on_ranks
from frameworks.programs.with_export_zero import new_engine
from frameworks.programs.with_gpt2 import NAME, answer, open_model


def finish(save: Path, model: Any, config: Any, tokenizer: Any) -> str:
    if torch.distributed.get_rank() == 0:
        config.save_pretrained(save)
        tokenizer.save_pretrained(save)
    model.eval()
    return answer(model, tokenizer)["logits"]


def loss(model: Any, tokenizer: Any) -> Any:
    tokens = tokenizer("One, two, three, five, eight", return_tensors="pt").input_ids
    return model(input_ids=tokens, labels=tokens).loss


def fsdp(save: Path, cache: str) -> str:
    def work() -> str:
        model, tokenizer = open_model(NAME, cache_dir=cache)
        fully_shard(model.train(), mesh=init_device_mesh("cpu", (2,)))
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
        for _ in range(2):
            loss(model, tokenizer).backward()
            optimizer.step()
            optimizer.zero_grad()
        state = dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))
        dcp.save(state, checkpoint_id=save)
        return finish(save, model, model.config, tokenizer)

    return on_ranks(2, work)[0]


def zero3(save: Path, cache: str) -> str:
    def work() -> str:
        model, tokenizer = open_model(NAME, cache_dir=cache)
        engine = new_engine(model.train(), 3, bucket=50_000_000)
        for _ in range(2):
            engine.backward(loss(engine, tokenizer))
            engine.step()
        engine.save_checkpoint(str(save.parent), save.name)
        return finish(save, engine, model.config, tokenizer)

    return on_ranks(2, work)[0]
