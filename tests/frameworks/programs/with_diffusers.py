"""Saves and resumes as Diffusers' example scripts do, which are not in its package."""

from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel
from diffusers.optimization import get_scheduler

from frameworks.programs.journal import SAVE_STEPS, STEPS, Journal, model_print, open_journal
from frameworks.programs.tiny_torch import new_optimizer


def new_unet() -> Any:
    torch.manual_seed(0)
    blocks = {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",)}
    sizes = {"block_out_channels": (8,), "layers_per_block": 1, "norm_num_groups": 2}
    return UNet2DModel(sample_size=8, **blocks, **sizes)


def save_model(folder: Path) -> None:
    DDPMPipeline(new_unet(), DDPMScheduler()).save_pretrained(folder)


def save_unet(models: list[Any], weights: list[Any], folder: str) -> None:
    models[0].save_pretrained(Path(folder, "unet"))
    weights.clear()


def load_unet(models: list[Any], folder: str) -> None:
    models.pop().load_state_dict(UNet2DModel.from_pretrained(folder, subfolder="unet").state_dict())


def train(run: Path, resume: str | None = None, dies: bool = False, model: str = "") -> Journal:
    journal, accelerator, unet = open_journal(dies), Accelerator(cpu=True), new_unet()
    if model:
        unet.load_state_dict(DDPMPipeline.from_pretrained(model).unet.state_dict())
    accelerator.register_save_state_pre_hook(save_unet)
    accelerator.register_load_state_pre_hook(load_unet)
    optimizer = new_optimizer(unet)
    rates = get_scheduler("linear", optimizer, num_warmup_steps=0, num_training_steps=STEPS)
    unet, optimizer, rates = accelerator.prepare(unet, optimizer, rates)
    done, noising = 0, DDPMScheduler()
    if resume:  # The scripts use the path's last part only, and take the step from it.
        name = resume.rpartition("/")[2]
        accelerator.load_state(str(run / name))
        done = int(name.split("-")[1])
    for step in range(done + 1, STEPS + 1):
        images, noise = torch.randn(2, 2, 3, 8, 8)
        times = torch.randint(len(noising), (2,))
        guess = unet(noising.add_noise(images, noise, times), times).sample
        accelerator.backward(torch.nn.functional.mse_loss(guess, noise))
        optimizer.step()
        rates.step()
        optimizer.zero_grad()
        if step % SAVE_STEPS == 0 and step < STEPS:  # So that only the pipeline has the result.
            accelerator.save_state(str(run / f"checkpoint-{step}"))
    DDPMPipeline(unet, noising).save_pretrained(run)
    return journal


def infer(path: Path) -> str:
    """Takes a checkpoint, or a pipeline."""
    if (path / "optimizer.bin").exists():
        return model_print(UNet2DModel.from_pretrained(path, subfolder="unet").parameters())
    return model_print(DDPMPipeline.from_pretrained(path).unet.parameters())
