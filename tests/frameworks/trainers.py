"""What each trainer of test_trainers.py leaves in its run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Trainer:
    """Its program is as programs/journal.py describes."""

    program: str  # As in programs/with_PROGRAM.py.
    saves: str  # A pattern, from the run's folder. By name they sort oldest first.
    vital: tuple[str, ...] = ()  # Patterns for files of a save; none if the save is one file.
    twins: tuple[str, ...] = ()  # Files of the run that hold the same as its newest save.
    final: str | None = None  # Where a finished run has its result, if not in its newest save.
    is_exact: bool = True  # Whether it goes on, bit for bit, as if it had not been killed.
    is_pruned: bool = True  # Whether the names of its saves are evidence enough for a drop.
    variables: Mapping[str, str] = field(default_factory=dict)

    def saves_in(self, run: Path) -> list[Path]:
        return sorted(run.glob(self.saves))

    def victims(self, run: Path) -> list[list[Path]]:
        """Sets of files, without any one of which the newest save is lost."""
        newest = self.saves_in(run)[-1]
        if not self.vital:
            return [[newest, *(run / twin for twin in self.twins)]]
        return [[next(newest.glob(pattern))] for pattern in self.vital]


def _ray(version: int, saves: str) -> Trainer:
    variables = {"RAY_TRAIN_V2_ENABLED": str(int(version == 2))}
    return Trainer("ray", saves, ("model.pt", "optimizer.pt"), is_pruned=False, variables=variables)


TRAINERS = {
    "automodel": Trainer(
        "automodel",
        "epoch_0_step_*",
        ("model/*.safetensors", "optim/*.distcp", "step_scheduler.pt"),
    ),
    "composer": Trainer("composer", "ep*-ba*-rank0.pt"),
    "diffusers": Trainer(
        "diffusers",
        "checkpoint-*",
        ("unet/*.safetensors", "optimizer.bin", "scheduler.bin"),
        final=".",
    ),
    "litgpt": Trainer("litgpt", "step-*", ("lit_model.pth",), final="final"),
    "mmengine": Trainer("mmengine", "epoch_*.pth"),
    "olmo": Trainer(
        "olmo",
        "step*",
        ("train/rank0.pt", "model_and_optim/__0_0.distcp", "model_and_optim/.metadata"),
    ),
    "ray-v1": _ray(1, "*/checkpoint_*"),
    "ray-v2": _ray(2, "checkpoint_[0-9]*"),
    "speechbrain": Trainer(
        "speechbrain", "save/CKPT+*", ("model.ckpt", "optimizer.ckpt"), is_pruned=False
    ),
    "torchtune": Trainer("torchtune", "epoch_*", ("*.safetensors",)),
    "ultralytics": Trainer(
        "ultralytics",
        "weights/epoch*.pt",
        twins=("weights/last.pt", "weights/best.pt"),
        final="weights/best.pt",
        is_exact=False,  # It saves an average of the weights, in half precision.
        is_pruned=False,
    ),
    "verl": Trainer(
        "verl",
        "global_step_*",
        ("model_*_rank_1.pt", "optim_*_rank_1.pt", "extra_state_*_rank_0.pt"),
    ),
}
