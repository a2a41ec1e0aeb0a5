"""Commands that write or delete, each with what it promises wherever it is cut off."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from support.lifecycle import DUE_DAYS, pull_unleased, write_saves
from support.samples import PIECE, write_checkpoint, write_files, write_random
from support.site import Site, Word
from support.trees import contents, flip_byte

Tree = dict[str, str]

_NOT_FOUND = 3


@dataclass
class Stakes:
    """What each folder holds that the command must leave alone, make, take away or mend."""

    site: Site
    words: list[Word]
    stay: dict[Path, Tree] = field(default_factory=dict)
    appear: dict[Path, Tree] = field(default_factory=dict)
    go: dict[Path, Tree] = field(default_factory=dict)
    mend: dict[Path, Tree] = field(default_factory=dict)  # It is whole only at the end.

    def broken_at_any_moment(self) -> list[str]:
        spots = self.stay | self.appear | self.go
        found = {path: self._held_by(path) for path in spots if path.exists()}
        broken = [f"{path} has gone" for path in self.stay | self.mend if not path.exists()]
        broken += [f"{path} is not whole" for path, tree in found.items() if tree != spots[path]]
        copies = [*found.values(), *self._in_the_trash()]
        return broken + [
            f"no copy is left of {path}" for path in spots if spots[path] not in copies
        ]

    def broken_at_the_end(self) -> list[str]:
        broken = self.broken_at_any_moment()
        broken += [f"{path} is still there" for path in self.go if path.exists()]
        broken += [
            f"{path} is not whole" for path in self.mend if contents(path) != self.mend[path]
        ]
        for path in self.appear | self.mend:
            if (result := self.site.run("verify", path, code=None)).code != 0:
                broken.append(f"{path} does not verify: {result.out}{result.err}")
        return broken

    def broken_by_a_rerun(self) -> list[str]:
        # What is no longer there cannot be moved, removed or restored again.
        may_find_nothing = self.words[0] in ("promote", "rm", "restore")
        result = self.site.run(*self.words, code=None)
        if result.code != 0 and not (may_find_nothing and result.code == _NOT_FOUND):
            return [f"the rerun is exit {result.code}: {result.err}"]
        return self.broken_at_the_end()

    def _held_by(self, path: Path) -> Tree | None:
        if "--compress" not in self.words or path not in self.appear:
            return contents(path)
        unpacked = self.site.local / "unpacked"
        shutil.rmtree(unpacked, ignore_errors=True)
        result = self.site.run("copy", path, unpacked, code=None)
        return contents(unpacked) if result.code == 0 else None

    def _in_the_trash(self) -> list[Tree]:
        tiers = (self.site.scratch, self.site.fast)
        entries = (entry for tier in tiers for entry in tier.glob(".stage/user-*/trash/1.*"))
        return [contents(entry) for entry in entries if not entry.name.startswith("1.deleted.")]


def _write_data(folder: Path, seed: int = 0) -> Tree:
    write_files(folder, "a.dat", "sub/b.dat", "sub/c.dat", size=100_000, seed=seed)
    (folder / "sub/link").symlink_to("../a.dat")
    return contents(folder)


def _write_large_data(folder: Path) -> Tree:
    write_random(folder / "large.dat", PIECE + 5000)
    return _write_data(folder)


def _pull_the_last_copy(site: Site) -> tuple[Path, Tree]:
    tree = _write_data(site.work / "data")
    item = pull_unleased(site, site.work / "data")
    shutil.rmtree(site.work / "data")
    return item, tree


def _pull(site: Site) -> Stakes:
    source = site.work / "data"
    tree = _write_large_data(source)
    return Stakes(site, ["pull", source], {source: tree}, {site.pulled / "data": tree})


def _move(site: Site) -> Stakes:
    save = write_checkpoint(site.scratch / "runs/ft", 1, PIECE + 5000)
    tree = contents(save)
    copy = site.promoted / "ft" / save.name
    return Stakes(site, ["promote", save, "--move"], appear={copy: tree}, go={save: tree})


def _compress(site: Site) -> Stakes:
    source, copy = site.scratch / "data", site.work / "packed"
    tree = _write_large_data(source)
    return Stakes(site, ["copy", source, copy, "--compress"], {source: tree}, {copy: tree})


def _repair(site: Site) -> Stakes:
    source = site.work / "data"
    tree = _write_data(source)
    item = pull_unleased(site, source)
    flip_byte(item / "a.dat")
    shutil.rmtree(item / "sub")
    return Stakes(site, ["verify", "--repair", item], {source: tree}, mend={item: tree})


def _update(site: Site) -> Stakes:
    source, copy = site.scratch / "data", site.work / "copy"
    _write_data(source, seed=1)
    site.run("copy", source, copy)
    shutil.rmtree(source)
    tree = _write_data(source)
    return Stakes(site, ["copy", source, copy, "--update"], {source: tree}, mend={copy: tree})


def _rescue(site: Site) -> Stakes:
    (save,) = write_saves(site.scratch / "runs/ft", 1, days=DUE_DAYS)
    site.run("track", site.scratch / "runs")
    tree = contents(write_checkpoint(site.local, 1))  # Reading the save would make it young.
    return Stakes(site, ["sweep"], {save: tree}, {site.promoted / "ft" / save.name: tree})


def _prune(site: Site) -> Stakes:
    old, new = write_saves(site.scratch / "runs/ft", 1, 2, days=3)
    site.run("track", site.scratch / "runs", "--keep-last", "1")
    return Stakes(site, ["sweep"], {new: contents(new)}, go={old: contents(old)})


def _evict(site: Site) -> Stakes:
    only, only_tree = _pull_the_last_copy(site)
    source = site.work / "spare"
    tree = _write_data(source, seed=1)
    spare = pull_unleased(site, source)
    site.configure(stall_after="1s", tiers={"fast": {"budget": "400000B"}})
    return Stakes(site, ["sweep"], {only: only_tree, source: tree}, go={spare: tree})


def _remove(site: Site) -> Stakes:
    item, tree = _pull_the_last_copy(site)
    return Stakes(site, ["rm", item], go={item: tree})


def _restore(site: Site) -> Stakes:
    item, tree = _pull_the_last_copy(site)
    site.run("rm", item)
    return Stakes(site, ["restore", item], appear={item: tree})


SET_UPS: dict[str, Callable[[Site], Stakes]] = {
    "pull": _pull,
    "move": _move,
    "compress": _compress,
    "repair": _repair,
    "update": _update,
    "rescue": _rescue,
    "prune": _prune,
    "evict": _evict,
    "rm": _remove,
    "restore": _restore,
}
