"""Writes the saves of trainers other than the plain Trainer, without the frameworks."""

import struct
from pathlib import Path

from support.samples import write, write_checkpoint, write_json, write_safetensors, write_torch_zip

MEGATRON_TRACKER = "latest_checkpointed_iteration.txt"


def write_evaluated(run: Path, step: int, best: str | None = None, **metrics: float) -> Path:
    """A Trainer's checkpoint, with `metrics` measured at its step and `best` as the best path."""
    history = [{"step": step, "loss": 1.9}, {"step": step, **metrics}]
    return write_checkpoint(run, step, log_history=history, best_model_checkpoint=best)


def write_unfinished(run: Path, step: int) -> Path:
    """A Trainer's checkpoint just before its last file is written."""
    folder = write_checkpoint(run, step)
    (folder / "trainer_state.json").unlink()
    return folder


def write_adapter(folder: Path, *, seed: int = 0) -> Path:
    """What PEFT's `save_pretrained` leaves, over whatever it left before."""
    write(folder / "README.md", "# Model card\n")
    write_safetensors(folder / "adapter_model.safetensors", seed=seed, tensor="lora_A.weight")
    write_json(folder / "adapter_config.json", {"peft_type": "LORA", "r": 8})
    return folder


def write_deepspeed(run: Path, step: int, *, zero: int = 2, ranks: int = 2) -> Path:
    """`run`/global_stepSTEP, and then the files beside it."""
    tag = run / f"global_step{step}"
    state = {
        "global_steps": step,
        "dp_world_size": ranks,
        "mp_world_size": 1,
        "optimizer": None,
        "lr_scheduler": {"last_epoch": step},
        "ds_config": {"zero_optimization": {"stage": zero}},
    }
    for prefix in [f"zero_pp_rank_{rank}_" for rank in range(ranks)] if zero == 3 else [""]:
        write_torch_zip(tag / f"{prefix}mp_rank_00_model_states.pt", seed=step, state=state)
    for rank in range(ranks):
        write_torch_zip(tag / f"zero_pp_rank_{rank}_mp_rank_00_optim_states.pt", seed=step)
    write(run / "zero_to_fp32.py", "#!/usr/bin/env python\n").chmod(0o755)
    write(run / "latest", tag.name)
    return tag


def write_zero3_lora(run: Path, step: int) -> Path:
    """A Trainer's checkpoint whose weights were not gathered: its adapter holds no tensors."""
    folder = run / f"checkpoint-{step}"
    write_adapter(folder)
    header = b'{"__metadata__":{"format":"pt"}}'
    write(folder / "adapter_model.safetensors", struct.pack("<Q", len(header)) + header)
    write_json(folder / "adapter_config.json", {"peft_type": "LORA", "r": 8})
    write_deepspeed(folder, step, zero=3)
    for name in ("training_args.bin", "rng_state_0.pth", "rng_state_1.pth"):
        write_torch_zip(folder / name)
    write_json(folder / "trainer_state.json", {"global_step": step, "log_history": []})
    return folder


def write_megatron(run: Path, step: int) -> Path:
    """`run`/iter_STEP in the legacy format, and then the tracker."""
    folder = run / f"iter_{step:07}"
    state = {"iteration": step, "model": {"weight": 0}, "optimizer": {"state": {}}}
    write_torch_zip(folder / "mp_rank_00/model_optim_rng.pt", seed=step, state=state)
    write(run / MEGATRON_TRACKER, str(step))
    return folder


def write_lightning(path: Path, step: int) -> Path:
    state = {
        "epoch": 0,
        "global_step": step,
        "pytorch-lightning_version": "2.5.0",
        "state_dict": {"weight": 0},
        "loops": {},
        "callbacks": {},
        "optimizer_states": [{"state": {}}],
        "lr_schedulers": [],
    }
    return write_torch_zip(path, seed=step, state=state)
