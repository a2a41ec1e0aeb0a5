"""Makes up a trainer that nobody has heard of, and writes a run of it in which saves are killed."""

import os
import random
import time
from dataclasses import dataclass, field
from pathlib import Path

from support.samples import write, write_json, write_torch_zip
from support.trees import DAY_SECONDS, cut_tail

STEP_KEYS = ("step{s}", "step_{s:06}", "iter-{s}", "global_step_{s}", "step={s}", "{s}", "{s:07}")
EPOCH_KEYS = ("epoch{e}", "epoch_{e:03}", "ep{e}")
BOTH_KEYS = ("epoch{e}_step{s}", "epoch={e}-step={s}", "ep{e}-ba{s}", "e{e}_s{s}")
MODELS = ("model", "ckpt", "checkpoint", "opt125m_model", "resnet50_ckpt", "llama-3.1-8b-model")
OPTIMIZERS = ("optim", "optimizer", "opt", "optimizer_state")
RANKS = ("rank{r}", "rank_{r:02}", "dp_rank_{r}", "shard-{r}", "{n:05}-of-{ranks:05}")
FORMS = ("files", "folders", "rank folders", "folders by kind")


@dataclass
class Save:
    files: list[Path]  # All that a whole one has.
    written: list[Path] = field(default_factory=list)
    is_whole: bool = True


class Trainer:
    """Each seed gives other names, ranks and side files."""

    def __init__(self, seed: int) -> None:
        self.random = pick = random.Random(seed)
        self.form = pick.choice(FORMS)
        self.key = pick.choice(STEP_KEYS + EPOCH_KEYS + BOTH_KEYS)
        self.steps_restart = self.key in BOTH_KEYS and pick.random() < 0.5
        self.model, self.optimizer = pick.choice(MODELS), pick.choice(OPTIMIZERS)
        self.rank = pick.choice(RANKS)
        self.ranks = pick.choice((1, 2, 4, 11))
        self.shards_model = pick.random() < 0.3
        self.extension = pick.choice((".pt", ".pth", ".pth.tar"))
        self.has_metric = pick.random() < 0.2 and self.key[0] != "{"
        self.sides = pick.sample(("meta.json", "scheduler.pt", "ema.pt"), pick.randint(0, 3))
        self.has_loader_folder = self.form in FORMS[:2] and pick.random() < 0.3

    def __repr__(self) -> str:
        return str({name: value for name, value in vars(self).items() if name != "random"})

    def names(self, count: int) -> list[str]:
        """The files of the save with this count, from the run."""
        epoch, step = count, count * 100
        if self.key in BOTH_KEYS:
            epoch = count // 3
            step = (count % 3 + 1) * 100 if self.steps_restart else step
        key = self.key.format(e=epoch, s=step)
        metric = f"-loss={self.random.random():.3f}" if self.has_metric else ""
        ranks = [self.rank.format(r=r, n=r + 1, ranks=self.ranks) for r in range(self.ranks)]
        suffixes = [f"_{rank}" for rank in ranks] if self.ranks > 1 else [""]
        model_suffixes = suffixes if self.shards_model else [""]
        end = self.extension
        if self.form == "rank folders":
            pair = (f"{self.model}_{key}{metric}{end}", f"{self.optimizer}_{key}{end}")
            return [f"rank_{r}/{name}" for r in range(self.ranks) for name in pair]
        if self.form == "folders":
            save = (key if key[0].isdigit() else f"{self.model}-{key}") + metric
            names = [f"{save}/model{suffix}{end}" for suffix in model_suffixes]
            names += [f"{save}/{self.optimizer}{suffix}{end}" for suffix in suffixes]
            names += [f"{save}/{side}" for side in self.sides]
        else:
            models, states = ("models/", "optimizers/") if self.form != "files" else ("", "")
            names = [f"{models}{self.model}_{key}{metric}{s}{end}" for s in model_suffixes]
            names += [f"{states}{self.optimizer}_{key}{suffix}{end}" for suffix in suffixes]
            names += [models + side.replace(".", f"_{key}.") for side in self.sides]
        return names + [f"dataloader/loader_{key}.pt"] * self.has_loader_folder

    def write_run(self, run: Path) -> list[Save]:
        """The first save is whole, and at most two in a row are killed."""
        saves: list[Save] = []
        start = time.time() - 5 * DAY_SECONDS
        for count in range(1, self.random.randint(4, 9)):
            save = Save([run / name for name in self.names(count)])
            may_be_killed = any(earlier.is_whole for earlier in saves[-2:])
            self._write(save, is_killed=may_be_killed and self.random.random() < 0.4)
            for number, path in enumerate(save.written):
                moment = start + count * 3600 + number
                for touched in (path, path.parent):
                    os.utime(touched, (moment, moment))
            saves.append(save)
        write(run / "train.log")
        write_json(run / "config.json", {"lr": 0.1})
        return saves

    def _write(self, save: Save, *, is_killed: bool) -> None:
        order = self.random.sample(save.files, len(save.files))
        save.written = order[: self.random.randint(1, len(order))] if is_killed else order
        for path in save.written:
            if path.suffix == ".json":
                write_json(path, {"note": "nothing that counts"})
            else:
                write_torch_zip(path, 64, seed=self.random.getrandbits(32))
        if not is_killed:
            return
        save.is_whole = False
        last = save.written[-1]
        fates = ["cut", "empty", "temporary"] + ["whole"] * 3 * (len(save.written) < len(order))
        fate = self.random.choice(fates)
        if fate == "temporary":
            save.written[-1] = last.rename(last.with_name(last.name + ".tmp"))
        elif fate != "whole":
            cut_tail(last, 10 if fate == "cut" else last.stat().st_size)
