"""Ray Train's DataParallelTrainer, with one worker. $RAY_TRAIN_V2_ENABLED chooses the version.

TorchTrainer is this with a process group, whose store would listen on every interface.
"""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import ray
import ray.train
import torch
from ray._private.node import Node
from ray.train import data_parallel_trainer as version_1
from ray.train.v2.api import data_parallel_trainer as version_2

from frameworks.programs.journal import SAVE_STEPS, STEPS, model_print, open_journal
from frameworks.programs.tiny_torch import new_model, new_optimizer, train_step

# That process asks the clouds' metadata addresses, even with no dashboard and no statistics.
Node.start_api_server = lambda *_, **__: None


def loop(config: dict[str, Any]) -> None:
    journal, model, done = open_journal(config["dies"]), new_model(0), 0
    optimizer = new_optimizer(model)
    given = config["resume"]
    if checkpoint := ray.train.Checkpoint(given) if given else ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            model.load_state_dict(torch.load(Path(folder, "model.pt")))
            optimizer.load_state_dict(torch.load(Path(folder, "optimizer.pt")))
            done = torch.load(Path(folder, "extra_state.pt"))["step"]
    for step in range(done + 1, STEPS + 1):
        train_step(model, optimizer, step)
        if step % SAVE_STEPS == 0:
            with tempfile.TemporaryDirectory() as folder:
                torch.save(model.state_dict(), Path(folder, "model.pt"))
                torch.save(optimizer.state_dict(), Path(folder, "optimizer.pt"))
                torch.save({"step": step}, Path(folder, "extra_state.pt"))
                ray.train.report({"step": step}, checkpoint=ray.train.Checkpoint(folder))
            if config["v2"]:  # Waits until the save is in the run's snapshot.
                ray.train.get_all_reported_checkpoints()
    Path(config["journal"]).write_text(json.dumps(journal))


def train(run: Path, resume: str | None = None, dies: bool = False) -> Any:
    """Version 1 has an option for the checkpoint. In version 2 it is a setting of the loop."""
    is_v2 = os.environ["RAY_TRAIN_V2_ENABLED"] == "1"
    option = (
        {"resume_from_checkpoint": ray.train.Checkpoint(resume)} if resume and not is_v2 else {}
    )
    # Its sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as work:
        journal = Path(work, "journal")
        config = {"dies": dies, "journal": str(journal), "v2": is_v2}
        ray.init(
            address="local",
            num_cpus=2,
            num_gpus=0,
            object_store_memory=80 << 20,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=work,
        )
        try:
            (version_2 if is_v2 else version_1).DataParallelTrainer(
                loop,
                train_loop_config=config | {"resume": resume if is_v2 else None},
                scaling_config=ray.train.ScalingConfig(num_workers=1),
                run_config=ray.train.RunConfig(storage_path=str(run.parent), name=run.name),
                **option,
            ).fit()
        finally:
            ray.shutdown()
        return json.loads(journal.read_text())


def infer(path: Path) -> str:
    model = new_model(1)
    with ray.train.Checkpoint(str(path)).as_directory() as folder:
        model.load_state_dict(torch.load(Path(folder, "model.pt")))
    return model_print(model.parameters())
