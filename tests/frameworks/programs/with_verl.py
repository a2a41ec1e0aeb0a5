"""verl's SFTTrainer, with FSDP2 on two CPU ranks. Its `resume_from_path` takes a step's folder."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import torch
import verl
from hydra import compose, initialize_config_dir
from safetensors.torch import load_file
from verl.model_merger.base_model_merger import ModelMergerConfig
from verl.model_merger.fsdp_model_merger import FSDPModelMerger
from verl.plugin.platform import set_platform
from verl.plugin.platform.platform_cuda import PlatformCUDA

from frameworks.programs.journal import SAVE_STEPS, STEPS, model_print, open_journal
from frameworks.programs.tiny_llama import TOKENS, save_llama
from frameworks.programs.tiny_torch import RANKS, on_two_ranks


class NoDevice:
    """Stands for torch.cuda: it has no memory, and does nothing."""

    def __getattr__(self, name: str) -> Any:
        answers = {"mem_get_info": (0, 0), "get_device_name": "CPU", "current_device": "cpu"}
        return lambda *_, **__: answers.get(name, 0)


class Cpu(PlatformCUDA):  # type: ignore[misc]
    """verl comes with no such platform, but takes plug-ins."""

    device_name = "cpu"

    @property
    def device_module(self) -> NoDevice:
        return NoDevice()

    def current_device(self) -> str:
        return "cpu"

    def communication_backend_name(self) -> str:
        return "gloo"


set_platform(Cpu())
os.environ["VERL_ENGINE_DEVICE"] = "cuda"
torch._dynamo.config.disable = True  # Compiling would take minutes.


def texts(**_: Any) -> list[dict[str, Any]]:
    rows = torch.randint(TOKENS, (STEPS * RANKS, 8), generator=torch.Generator().manual_seed(0))
    same = {"position_ids": torch.arange(8), "loss_mask": torch.ones(8, dtype=torch.long)}
    return [{"input_ids": row, **same} for row in rows]


def train(run: Path, resume: str | None = None, dies: bool = False) -> Any:
    from verl.trainer.sft_trainer import SFTTrainer  # It asks for the platform.

    settings = {
        "model.path": save_llama(Path(tempfile.mkdtemp())),
        "+model.override_config.attn_implementation": "eager",
        "model.use_remove_padding": False,
        "engine.strategy": "fsdp2",
        "optim.lr": 0.01,
        "data.custom_cls.path": f"pkg://{__name__}",
        "data.custom_cls.name": "texts",
        "data.train_batch_size": RANKS,
        "data.micro_batch_size_per_gpu": 1,
        "data.use_dynamic_bsz": False,
        "data.num_workers": 0,
        "trainer.default_local_dir": run,
        "trainer.total_epochs": 1,
        "trainer.save_freq": SAVE_STEPS,
        "trainer.logger": "[console]",
        "trainer.device": "cpu",
        "trainer.resume_mode": "resume_path" if resume else "disable",
        "trainer.resume_from_path": f"'{resume}'" if resume else "null",
    }
    with initialize_config_dir(
        str(Path(verl.__file__).parent / "trainer/config"), version_base=None
    ):
        config = compose(
            "sft_trainer_engine", [f"{key}={value}" for key, value in settings.items()]
        )

    def work() -> str:
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0")  # Read, but not used.
        journal = open_journal(dies)
        SFTTrainer(config).fit()
        return json.dumps(journal)

    return json.loads(on_two_ranks(work)[0])


def infer(path: Path) -> str:
    """Merges the ranks' shards, as `python -m verl.model_merger merge` does."""
    target = Path(tempfile.mkdtemp())
    folders = {"local_dir": str(path), "hf_model_config_path": str(path / "huggingface")}
    config = ModelMergerConfig("merge", "fsdp", target_dir=str(target), **folders)
    FSDPModelMerger(config).merge_and_save()
    return model_print(
        tensor.float() for tensor in load_file(target / "model.safetensors").values()
    )
