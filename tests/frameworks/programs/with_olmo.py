"""OLMo-core's Trainer. Its load_checkpoint() takes a step's folder."""

import tempfile
from pathlib import Path
from typing import Any

import numpy
from olmo_core.data import NumpyDataLoaderConfig, NumpyFSLDatasetConfig, TokenizerConfig
from olmo_core.distributed.checkpoint import load_model_and_optim_state
from olmo_core.nn.transformer import TransformerConfig
from olmo_core.optim import AdamWConfig
from olmo_core.train import Duration, TrainerConfig
from olmo_core.train.callbacks import CheckpointerCallback, ConfigSaverCallback
from olmo_core.train.train_module import TransformerTrainModuleConfig
from olmo_core.utils import seed_all

from frameworks.programs.journal import SAVE_STEPS, STEPS, Journal, model_print, open_journal

TOKENS = 64
LENGTH = 8
MODEL = TransformerConfig.llama_like(d_model=16, vocab_size=TOKENS, n_layers=1, n_heads=2)


def new_loader(work: Path) -> Any:
    tokens = work / "tokens.npy"
    numpy.random.default_rng(0).integers(2, TOKENS, 64 * LENGTH, dtype="uint16").tofile(tokens)
    tokenizer = TokenizerConfig(vocab_size=TOKENS, eos_token_id=0, pad_token_id=1)
    data = NumpyFSLDatasetConfig(
        paths=[str(tokens)],
        sequence_length=LENGTH,
        tokenizer=tokenizer,
        dtype="uint16",
        work_dir=str(work),
    )
    return NumpyDataLoaderConfig(global_batch_size=2 * LENGTH, seed=0).build(data.build())


def train(run: Path, resume: str | None = None, dies: bool = False) -> Journal:
    journal, work = open_journal(dies, dummy_steps=1), Path(tempfile.mkdtemp())
    seed_all(0)
    module = TransformerTrainModuleConfig(
        rank_microbatch_size=2 * LENGTH, max_sequence_length=LENGTH, optim=AdamWConfig(lr=0.01)
    ).build(MODEL.build())
    settings = TrainerConfig(
        save_folder=str(run),
        work_dir=str(work),
        max_duration=Duration.steps(STEPS),
        save_overwrite=True,
    )
    saver = CheckpointerCallback(save_interval=SAVE_STEPS, save_async=False, max_checkpoints=None)
    settings.callbacks = {"checkpointer": saver, "config": ConfigSaverCallback()}
    trainer = settings.build(module, new_loader(work))
    trainer.callbacks["config"].config = MODEL.as_config_dict()
    if resume:  # With `load_path` it would prefer its own choice in the run, whole or not.
        trainer.load_checkpoint(resume)
    trainer.fit()
    return journal


def infer(path: Path) -> str:
    model = MODEL.build()
    load_model_and_optim_state(str(path / "model_and_optim"), model)
    return model_print(model.parameters())
