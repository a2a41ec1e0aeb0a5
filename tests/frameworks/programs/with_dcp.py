"""torch.distributed.checkpoint, on two ranks that each hold half of every tensor (FSDP2)."""

from pathlib import Path
from typing import Any

import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from frameworks.programs.fingerprint import fingerprint
from frameworks.programs.tiny_torch import RANKS, new_model, new_optimizer, on_two_ranks, train_step


def prepare(seed: int) -> tuple[Any, Any]:
    model = fully_shard(new_model(seed), mesh=init_device_mesh("cpu", (RANKS,)))
    return model, new_optimizer(model)


def state_of(model: Any, optimizer: Any) -> dict[str, Any]:
    return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))


def finish(model: Any, optimizer: Any) -> str:
    train_step(model, optimizer, 5)
    return fingerprint(shard.detach().to_local().numpy() for shard in model.parameters())


def save(run: Path) -> list[str]:
    """Leaves step-2 and step-4, and gives each rank's weights of a step later."""

    def work() -> str:
        model, optimizer = prepare(0)
        for step in range(1, 5):
            train_step(model, optimizer, step)
            if step % 2 == 0:
                dcp.save(state_of(model, optimizer), checkpoint_id=run / f"step-{step}")
        return finish(model, optimizer)

    return on_two_ranks(work)


def load(checkpoint: Path) -> list[str]:
    def work() -> str:
        model, optimizer = prepare(1)
        state = state_of(model, optimizer)
        dcp.load(state, checkpoint_id=checkpoint)
        set_state_dict(
            model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
        )
        return finish(model, optimizer)

    return on_two_ranks(work)
