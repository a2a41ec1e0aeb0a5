"""DeepSpeed's ZeRO on two CPU ranks."""

from pathlib import Path
from typing import Any

import deepspeed

from frameworks.programs.fingerprint import fingerprint
from frameworks.programs.tiny_torch import batch, loss, new_model, new_optimizer, on_two_ranks

# Gloo does the same as this extension, which would take minutes to compile.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def new_engine(seed: int, zero: int) -> Any:
    model = new_model(seed)
    sharding = {"stage": zero, "reduce_bucket_size": 4096, "allgather_bucket_size": 4096}
    config = {"train_micro_batch_size_per_gpu": 4, "zero_optimization": sharding}
    return deepspeed.initialize(model=model, optimizer=new_optimizer(model), config=config)[0]


def train_step(engine: Any) -> None:
    engine.backward(loss(engine, engine.global_steps))
    engine.step()


def finish(engine: Any) -> str:
    train_step(engine)
    return fingerprint([engine(batch(0)).detach().numpy()])


def save(run: Path, zero: int) -> list[str]:
    """Leaves global_step2 and global_step4, and gives each rank's output of a step later."""

    def work() -> str:
        engine = new_engine(0, zero)
        for _ in range(2):
            train_step(engine)
            train_step(engine)
            engine.save_checkpoint(str(run))
        return finish(engine)

    return on_two_ranks(work)


def load(folder: Path, zero: int, tag: str | None = None) -> list[str]:
    """Takes the folder that holds `latest`."""

    def work() -> str:
        engine = new_engine(1, zero)
        loaded, _ = engine.load_checkpoint(str(folder), tag)
        if loaded is None:  # DeepSpeed only warns.
            raise RuntimeError(f"DeepSpeed finds nothing to load in {folder}")
        return finish(engine)

    return on_two_ranks(work)


def load_tag(save: Path, zero: int) -> list[str]:
    return load(save.parent, zero, save.name)
