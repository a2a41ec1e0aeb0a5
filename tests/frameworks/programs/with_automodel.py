"""NeMo Automodel's fine-tuning recipe. Its `checkpoint.restore_from` takes a save's folder."""

import tempfile
from pathlib import Path
from typing import Any

import torch
from nemo_automodel.components.config.loader import ConfigNode
from nemo_automodel.recipes.llm.train_ft import TrainFinetuneRecipeForNextTokenPrediction
from safetensors.torch import load_file

from frameworks.programs.journal import SAVE_STEPS, STEPS, Journal, model_print, open_journal
from frameworks.programs.tiny_llama import TOKENS, save_llama

DATASETS = "nemo_automodel.components.datasets"


def stay_on_the_cpu() -> None:
    """The recipe asks for the current GPU and its memory, without looking whether there is one."""
    torch.cuda.reset_peak_memory_stats = lambda: None
    torch.cuda.max_memory_allocated = lambda: 0
    torch.cuda.current_device = lambda: 0
    move = torch.nn.Module.to

    def move_to_cpu(module: Any, target: Any = None, *more: Any, **options: Any) -> Any:
        is_gpu = isinstance(target, int | torch.device)
        return move(module, "cpu" if is_gpu else target, *more, **options)

    torch.nn.Module.to = move_to_cpu


def train(run: Path, resume: str | None = None, dies: bool = False) -> Journal:
    journal, base = open_journal(dies), save_llama(Path(tempfile.mkdtemp()))
    stay_on_the_cpu()
    if resume:  # It refuses to write over a save that was finished once, even if that is cut now.
        run = Path(tempfile.mkdtemp())
    settings = {
        "model": {
            "_target_": "nemo_automodel.NeMoAutoModelForCausalLM.from_pretrained",
            "pretrained_model_name_or_path": str(base),
            "torch_dtype": "float32",
            "force_hf": True,
        },
        "checkpoint": {"enabled": True, "checkpoint_dir": str(run), "restore_from": resume},
        "step_scheduler": {
            "global_batch_size": 1,
            "local_batch_size": 1,
            "ckpt_every_steps": SAVE_STEPS,
            "num_epochs": 1,
        },
        "dataset": {
            "_target_": f"{DATASETS}.llm.mock.build_unpacked_dataset",
            "num_sentences": STEPS,
            "vocab_size": TOKENS,
        },
        "dataloader": {
            "_target_": "torchdata.stateful_dataloader.StatefulDataLoader",
            "collate_fn": f"{DATASETS}.utils.default_collater",
            "shuffle": False,
        },
        "loss_fn": {"_target_": "nemo_automodel.components.loss.masked_ce.MaskedCrossEntropy"},
        "optimizer": {"_target_": "torch.optim.AdamW", "lr": 0.01},
        "distributed": {"strategy": "fsdp2"},
        "dist_env": {"backend": "gloo"},
    }
    recipe = TrainFinetuneRecipeForNextTokenPrediction(ConfigNode(settings))
    recipe.setup()
    recipe.run_train_validation_loop()
    return journal


def infer(path: Path) -> str:
    (shard,) = path.glob("model/*.safetensors")
    return model_print(load_file(shard).values())
