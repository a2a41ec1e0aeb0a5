"""The Trainer of transformers, on a GPT-2 of some 100 KB."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from frameworks.programs.fingerprint import fingerprint
from frameworks.programs.tiny_torch import weights

TOKENS = 64
STEPS = 8
# By step. The best is neither the oldest nor the newest, and the loss would choose another.
SCORES = {2: 0.5, 4: 0.9, 6: 0.7}


def new_model() -> Any:
    torch.manual_seed(0)
    sizes = {"n_positions": 16, "n_embd": 32, "n_layer": 2, "n_head": 2}
    return GPT2LMHeadModel(GPT2Config(vocab_size=TOKENS, bos_token_id=0, eos_token_id=0, **sizes))


def with_adapter(model: Any) -> Any:
    return get_peft_model(model, LoraConfig(r=2, task_type="CAUSAL_LM", fan_in_fan_out=True))


def texts(count: int) -> Any:
    return torch.randint(TOKENS, (count, 8), generator=torch.Generator().manual_seed(count))


def logits(model: Any) -> str:
    with torch.no_grad():
        return fingerprint([model.eval()(input_ids=texts(2)).logits.numpy()])


def new_trainer(
    run: Path, adapter: bool = False, scored: bool = False, sharded: bool = False, **arguments: Any
) -> Any:
    """Dropout, shuffling and a falling rate make every part of a checkpoint matter."""
    model = with_adapter(new_model()) if adapter else new_model()
    if sharded:  # Trainer has no setting for the size of a shard.
        whole = model.save_pretrained
        model.save_pretrained = lambda *words, **more: whole(*words, **more, max_shard_size="50KB")
    usual = {"max_steps": STEPS, "save_steps": 2, "logging_steps": 2, "learning_rate": 0.01}
    if scored:
        usual |= {"eval_steps": 2}
        arguments |= {"eval_strategy": "steps", "metric_for_best_model": "score"}
    quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True}
    rows = [{"input_ids": text, "labels": text} for text in texts(40)]
    trainer = Trainer(
        model,
        TrainingArguments(str(run), per_device_train_batch_size=4, **(usual | quiet | arguments)),
        train_dataset=rows,
        eval_dataset=rows,
    )
    trainer.compute_metrics = lambda _: {"score": SCORES.get(trainer.state.global_step, 0.0)}
    return trainer


def save(run: Path, **options: Any) -> str:
    """Leaves checkpoint-2, -4 and -6, and gives the final weights."""
    trainer = new_trainer(run, **options)
    trainer.train()
    shutil.rmtree(run / f"checkpoint-{STEPS}")  # Resuming from the very end would prove little.
    return weights(trainer.model)


def load(checkpoint: Path, **options: Any) -> str:
    """Resumes, and gives the final weights."""
    trainer = new_trainer(Path(tempfile.mkdtemp()), **options)
    trained = []
    trainer.model.register_forward_hook(lambda model, *_: trained.append(model.training))
    trainer.train(resume_from_checkpoint=str(checkpoint))
    if sum(trained) >= trainer.args.max_steps:  # From scratch, the weights would be the same.
        raise RuntimeError("the training started over")
    return weights(trainer.model)


def infer(checkpoint: Path, adapter: bool = False) -> str:
    """Loads the weights alone."""
    if adapter:
        return logits(PeftModel.from_pretrained(new_model(), checkpoint))
    return logits(GPT2LMHeadModel.from_pretrained(checkpoint))


def save_weights(run: Path) -> str:
    """As save(), with `save_only_model`. Gives what infer() does for checkpoint-6."""
    trainer = new_trainer(run, max_steps=6, save_only_model=True)
    trainer.train()
    return logits(trainer.model)
