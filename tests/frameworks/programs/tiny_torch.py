"""A model of a few kilobytes, and its training, for the programs that build on PyTorch."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch._dynamo  # An optimizer's first use imports it; here that happens before the fork.
import torch.distributed

from frameworks.programs.fingerprint import fingerprint

RANKS = 2
WIDTH = 16


def new_model(seed: int, dropout: float = 0.0) -> Any:
    """Saving starts from seed 0 and loading from 1, so a load that does nothing shows."""
    torch.manual_seed(seed)
    layers = torch.nn.Linear(WIDTH, 32), torch.nn.Dropout(dropout), torch.nn.Linear(32, WIDTH)
    return torch.nn.Sequential(*layers)


def new_optimizer(model: Any) -> Any:
    return torch.optim.AdamW(model.parameters(), lr=0.01)


def batch(step: int) -> Any:
    return torch.randn(4, WIDTH, generator=torch.Generator().manual_seed(step))


def loss(model: Any, step: int) -> Any:
    return torch.nn.functional.mse_loss(model(batch(step)), batch(step))


def train_step(model: Any, optimizer: Any, step: int) -> None:
    loss(model, step).backward()
    optimizer.step()
    optimizer.zero_grad()


def weights(model: Any) -> str:
    return fingerprint(parameter.detach().numpy() for parameter in model.parameters())


def on_ranks(ranks: int, work: Callable[[], str]) -> list[str]:
    """What `work` returns on each rank of a gloo group."""

    def run(rank: int, folder: Path) -> None:
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(ranks))
        store = torch.distributed.FileStore(str(folder / "store"), ranks)
        torch.distributed.init_process_group(
            "gloo", store=store, rank=rank, world_size=ranks, timeout=timedelta(minutes=10)
        )
        (folder / str(rank)).write_text(work())
        torch.distributed.barrier()

    with tempfile.TemporaryDirectory() as name:
        context = multiprocessing.get_context("fork")
        processes = [context.Process(target=run, args=(rank, Path(name))) for rank in range(ranks)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        codes = [process.exitcode for process in processes]
        if any(codes):
            raise RuntimeError(f"the ranks ended with {codes}")
        return [Path(name, str(rank)).read_text() for rank in range(ranks)]


def on_two_ranks(work: Callable[[], str]) -> list[str]:
    return on_ranks(RANKS, work)
