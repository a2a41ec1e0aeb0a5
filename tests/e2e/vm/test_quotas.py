"""The kernel's own quotas on ext4 and XFS, for a user, a group and a project."""

import itertools
import subprocess

import pytest

from support.lifecycle import DUE_DAYS, pull_unleased, sweep, write_data
from support.matrix import once_on_disk
from support.samples import PIECE, write_checkpoint, write_files
from support.site import ANN, PROJECT
from support.trees import age, contents, names

pytestmark = pytest.mark.vm

each_owner = pytest.mark.parametrize("owner", ["user", "group", "project"])
_project_ids = itertools.count(1000)


class Quota:
    """The quota of Ann, of her team's group, or of a new project that begins at `folder`."""

    def __init__(self, site, owner, folder):
        self._owner = owner
        self._mount = next(parent for parent in folder.parents if parent.is_mount())
        self._id = {"user": ANN.uid, "group": PROJECT, "project": next(_project_ids)}[owner]
        if owner == "project":
            subprocess.run(["chattr", "+P", "-p", str(self._id), folder], check=True)
        site.cleanup.callback(self.set)

    def set(self, max_bytes=0, max_files=0):
        """Sets the hard limits, where 0 is none."""
        limits = map(str, (self._id, 0, max_bytes // 1024, 0, max_files))
        subprocess.run(["setquota", f"--{self._owner}", *limits, self._mount], check=True)


@each_owner
@pytest.mark.parametrize(
    "limit", [{"max_bytes": 2 * PIECE}, {"max_files": 30}], ids=["bytes", "files"]
)
def test_an_exceeded_quota_publishes_nothing_and_a_rerun_completes(site, team, owner, limit):
    source = write_data(site.outside / "data", 3 * PIECE)
    write_files(source, *(f"{number}.dat" for number in range(40)))
    quota = Quota(site, owner, site.fast)
    quota.set(**limit)

    assert str(site.fast) in team.ann.run("pull", source, code=5).err
    assert not (site.pulled / "data").exists()
    assert team.ann.pull(source, "--or-source") == source

    quota.set()
    assert contents(team.ann.pull(source)) == contents(source)
    assert site.drafts() == []


@once_on_disk
@each_owner
@pytest.mark.parametrize("limit", [{"max_bytes": 1024}, {"max_files": 1}], ids=["bytes", "files"])
def test_past_the_quota_an_item_is_served_and_can_be_removed(site, team, owner, limit):
    source = write_data(site.outside / "data")
    quota = Quota(site, owner, site.fast)
    item = team.ann.pull(source)
    quota.set(**limit)

    assert team.ann.pull(source) == item
    team.ann.run("rm", item, "--now")
    assert not item.exists()


@once_on_disk
@each_owner
def test_a_move_that_exceeds_the_quota_keeps_its_source(site, team, owner):
    save = write_checkpoint(team.ann.scratch / "runs/ft", 1, 2 * PIECE)
    team.ann.own(team.ann.scratch)
    expected = contents(save)
    Quota(site, owner, site.work).set(max_bytes=PIECE)

    team.ann.run("promote", save, "--move", code=5)

    assert contents(save) == expected


@once_on_disk
def test_a_projects_quota_is_seen_in_advance_and_a_pull_evicts_to_fit_it(site, team):
    old, new = (write_data(site.work / name, 3 * PIECE) for name in ("old", "new"))
    Quota(site, "project", site.fast).set(max_bytes=5 * PIECE)
    team.ann.configure(tiers={"fast": {"budget": "1T"}})  # Only a tier with a budget evicts.
    pull_unleased(team.ann, old)

    assert contents(team.ann.pull(new)) == contents(new)

    assert names(site.pulled) == ["new"]


@once_on_disk
def test_a_rescue_passes_over_a_project_that_is_full(site, team):
    run = team.ann.scratch / "runs/ft"
    save = write_checkpoint(run, 1, 2 * PIECE)
    age(team.ann.own(team.ann.scratch), DUE_DAYS)
    Quota(site, "project", site.work).set(max_bytes=PIECE)
    team.ann.run("track", run)

    assert sweep(team.ann) == [("rescue", save)]

    assert [item["tier"] for item in team.ann.json("ls")["items"]] == ["fast"]
