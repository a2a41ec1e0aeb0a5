"""torchtune's recipe full_finetune_single_device. It resumes from the files of an epoch."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

import torch
import torchtune.training
from omegaconf import OmegaConf

from frameworks.programs.journal import SAVE_STEPS, STEPS, Journal, die, model_print, open_journal
from frameworks.programs.tiny_llama import TOKENS, save_llama

RECIPE = Path(torchtune.__file__).parents[1] / "recipes/full_finetune_single_device.py"


class Tokenizer:
    pad_id = 0


def texts(_: Tokenizer) -> list[dict[str, list[int]]]:
    rows = torch.randint(1, TOKENS, (SAVE_STEPS, 8), generator=torch.Generator().manual_seed(0))
    return [{"tokens": row, "labels": row} for row in rows.tolist()]


def die_before_state(count: int) -> None:
    """Dies between the weights of the `count`th save and the run's one recipe_state.pt."""
    save, states = torch.save, []

    def save_or_die(state: Any, path: Path) -> None:
        states.append(path)
        if len(states) == count:
            die()
        save(state, path)

    torch.save = save_or_die


def train(
    run: Path, resume: str | None = None, dies: bool = False, dies_in_save: int = 0
) -> Journal:
    journal, base = open_journal(dies), save_llama(Path(tempfile.mkdtemp()))
    die_before_state(dies_in_save)
    files = sorted(Path(resume or base).glob("*.safetensors"))
    sizes = {"num_layers": 1, "num_heads": 2, "num_kv_heads": 2, "embed_dim": 16}
    settings = {
        "output_dir": str(run),
        "model": {
            "_component_": "torchtune.models.llama2.llama2",
            "vocab_size": TOKENS,
            "intermediate_dim": 32,
            "max_seq_len": 8,
            **sizes,
        },
        "checkpointer": {
            "_component_": "torchtune.training.FullModelHFCheckpointer",
            "checkpoint_dir": str(base),
            "checkpoint_files": [str(file) for file in files],
            "output_dir": str(run),
            "model_type": "LLAMA2",
        },
        "resume_from_checkpoint": resume is not None,
        "tokenizer": {"_component_": f"{__name__}.Tokenizer"},
        "dataset": {"_component_": f"{__name__}.texts"},
        "optimizer": {"_component_": "torch.optim.AdamW", "lr": 0.01},
        "loss": {"_component_": "torch.nn.CrossEntropyLoss"},
        "metric_logger": {
            "_component_": "torchtune.training.metric_logging.DiskLogger",
            "log_dir": str(run / "logs"),
        },
        "epochs": STEPS // SAVE_STEPS,
        "max_steps_per_epoch": None,
        "batch_size": 1,
        "gradient_accumulation_steps": 1,
        "optimizer_in_bwd": False,
        "shuffle": False,
        "compile": False,
        "device": "cpu",
        "dtype": "fp32",
        "seed": 0,
    }
    recipe = runpy.run_path(str(RECIPE))["FullFinetuneRecipeSingleDevice"]
    config = OmegaConf.create(settings)
    trainer = recipe(config)
    trainer.setup(config)
    trainer.train()
    trainer.cleanup()
    return journal


def infer(path: Path) -> str:
    files = sorted(file.name for file in path.glob("*.safetensors"))
    loader = torchtune.training.FullModelHFCheckpointer(path, files, "LLAMA2", tempfile.mkdtemp())
    return model_print(loader.load_checkpoint()["model"].values())
