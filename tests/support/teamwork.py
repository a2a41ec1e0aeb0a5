"""Writes what the members of a project have: runs to compare, released models and a budget."""

import json
import zlib
from pathlib import Path

from support.lifecycle import DATA_BYTES
from support.samples import write, write_checkpoint, write_json, write_model
from support.site import PROJECT, Site
from support.trees import mode, walk


def write_course(run: Path, *values: float, metric: str = "eval_loss") -> list[Path]:
    """A Trainer's checkpoints of the steps 1, 2, ..., with one of `values` measured at each."""
    seed = zlib.crc32(repr(values).encode())  # Runs with the same weights would be one run.
    log = [{"step": step, metric: value} for step, value in enumerate(values, start=1)]
    steps = range(1, len(values) + 1)
    return [write_checkpoint(run, step, seed=seed, log_history=log[:step]) for step in steps]


def release(user: Site, name: str, *flags: str | Path, seed: int = 0) -> Path:
    """Promotes a model from the user's scratch. Its content depends on `name` and `seed`."""
    source = write_model(user.scratch / "models" / name, seed=zlib.crc32(name.encode()) + seed)
    user.own(source.parent)
    return user.promote(source, *flags)


def keep_private(user: Site, top: Path) -> Path:
    """Makes a tree the user's, and closes it to everyone else."""
    for path in walk(user.own(top, PROJECT)):
        path.chmod(mode(path) & 0o700)
    return top


def fast_budget(items: int) -> dict[str, object]:
    """The setting `tiers`, with room in `fast` for so many of write_data()'s folders."""
    return {"fast": {"budget": f"{int((items + 0.5) * DATA_BYTES)}B"}}


def allow_project(site: Site, items: int) -> None:
    write_json(site.work / "stage.yaml", {"tiers": fast_budget(items)})


def rewrite_record(user: Site, path: Path, /, **fields: object) -> None:
    """Replaces a record, or a manifest's header, with the user's own version of it."""
    header, *rest = path.read_text().splitlines()
    path.unlink()
    write(path, "\n".join([json.dumps(json.loads(header) | fields, default=str), *rest, ""]))
    user.own(path, PROJECT)


def tags(site: Site) -> dict[str, Path]:
    return {tag["tag"]: Path(tag["path"]) for tag in site.json("tag")["tags"]}
