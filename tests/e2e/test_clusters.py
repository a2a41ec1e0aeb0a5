"""Clusters that share a $HOME, the nodes of one cluster, and tiers that move."""

import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from support.imitation import mount_imitation
from support.lifecycle import DUE_DAYS, steps_in, user_records, write_saves
from support.matrix import once
from support.trees import names
from support.volumes import mount_bind, mount_tmpfs

FROM_CRON = {"WORK": None, "SCRATCH": None, "FAST": None}
TIERS = ("work", "scratch", "fast")


@pytest.fixture
def on(site, spare):
    """Puts a cluster's storage at the site's paths for a while."""

    @contextmanager
    def on(cluster, tiers=TIERS):
        with ExitStack() as mounts:
            for tier in tiers:
                (spare / cluster / tier).mkdir(parents=True, exist_ok=True)
                mounts.enter_context(mount_bind(spare / cluster / tier, site.root / tier))
            yield

    return on


def tracked(site, **options):
    return [entry["path"] for entry in site.json("status", **options)["tracked"]]


@once
@pytest.mark.system
@pytest.mark.parametrize("own", [TIERS, ("scratch",)])
@pytest.mark.parametrize("purged", [False, True])
def test_each_cluster_keeps_its_rules(site, run, on, own, purged):
    for cluster, last in ("a", 2), ("b", 1):
        with on(cluster, own):
            site.run("track", run, "--keep-last", str(last))
            write_saves(run, 1, 2, 3)

    for cluster, kept in ("a", [2, 3]), ("b", [3]):
        with on(cluster, own):
            if purged:
                shutil.rmtree(site.scratch / ".stage")
            site.run("sweep", env=FROM_CRON)
            assert steps_in(run) == kept


@once
@pytest.mark.system
@pytest.mark.parametrize("recorded", [True, False], ids=["recorded", "as released"])
def test_rules_do_not_reach_another_cluster(site, run, on, recorded):
    with on("a"):
        write_saves(run, 1, 2)
        site.run("track", run, "--keep-last", "1")
    if not recorded:
        shutil.rmtree(user_records(site) / "clusters")

    with on("b"):
        write_saves(run, 1, 2)
        site.run("sweep")
        assert steps_in(run) == [1, 2]
    with on("a"):
        site.run("sweep", env=FROM_CRON)
        assert steps_in(run) == [2]


@once
@pytest.mark.system
@pytest.mark.parametrize("clusters", ["a", "ab"])
def test_unmounted_tiers_are_no_new_cluster(site, run, on, clusters):
    for cluster in clusters:
        with on(cluster):
            site.run("track", run)

    for _ in range(2):
        assert "mounted" in site.run("sweep", code=1).err
        with ExitStack() as mounts:
            for tier in TIERS:
                mounts.enter_context(mount_tmpfs(site.root / tier, "size=1m"))
            assert "mounted" in site.run("sweep", env=FROM_CRON, code=1).err

    assert [names(site.root / tier) for tier in TIERS] == [[], [], []]
    with on(clusters[-1]):
        assert tracked(site) == [str(run)]


@once
@pytest.mark.system
def test_a_scheduled_sweep_fails_on_storage_that_has_no_schedule(site, run, on):
    with on("a"):
        site.run("track", run)
    with on("b"):
        write_saves(run, 1)
        assert "the tiers have changed" in site.run("sweep", "--scheduled=cron@login", code=1).err


@once
@pytest.mark.system
def test_a_node_with_other_mounts_and_fewer_tiers_shares_the_state(site, spare, run, on):
    with on("a"):
        site.run("track", run)

    with mount_imitation(spare / "a/work", site.work):
        assert tracked(site, env={"SCRATCH": None, "FAST": None}) == [str(run)]


@once
def test_a_project_with_tiers_of_its_own_shares_the_state(site, spare, run):
    site.run("track", run)
    for tier in TIERS:
        setattr(site, tier, spare / tier)
        (spare / tier).mkdir()
    site.run("track", site.scratch)

    assert sorted(tracked(site, env=FROM_CRON)) == sorted([str(run), str(site.scratch)])


@once
def test_a_scratch_folder_that_was_made_anew_is_the_same_clusters(site, run):
    site.run("track", run)
    shutil.rmtree(site.scratch)
    write_saves(run, 1, days=DUE_DAYS)

    site.run("sweep")

    assert steps_in(site.promoted / "ft") == [1]


@once
def test_a_damaged_record_of_one_cluster_is_made_anew(site, run):
    site.run("track", run)
    (user_records(site) / "clusters/clusters.json").write_text("{")

    assert tracked(site) == [str(run)]


def copy_tree(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)


@once
@pytest.mark.parametrize("how", ["renamed", "copied", "linked"])
def test_rescues_follow_a_moved_work(site, spare, run, how):
    site.run("track", run)
    old = site.work
    # A rename cannot leave the file system, and only --on puts the tiers on another than `spare`.
    is_elsewhere = spare.stat().st_dev != old.stat().st_dev
    site.work = (site.root if is_elsewhere else spare) / "moved"
    if how == "renamed":
        old.rename(site.work)
    else:
        copy_tree(old, site.work)
        shutil.rmtree(old)
    if how == "linked":
        old.symlink_to(site.work)

    site.run("status")
    for step, env in (1, FROM_CRON), (2, {}):
        write_saves(run, step, days=DUE_DAYS)
        site.run("sweep", env=env)

    assert steps_in(site.promoted / "ft") == [1, 2]


@once
@pytest.mark.parametrize("how", ["ours is gone", "it began as a copy"])
def test_another_projects_work_is_no_moved_one(site, spare, run, how):
    write_saves(run, 1, days=DUE_DAYS)
    site.run("track", run)
    other = spare / "other"
    if how == "ours is gone":
        (other / "models").mkdir(parents=True)
        shutil.rmtree(site.work)
    else:
        copy_tree(site.work, other)

    site.run("sweep", env={"WORK": other}, code=1 if how == "ours is gone" else 0)

    assert not (other / "checkpoints").exists()


@once
@pytest.mark.system
def test_the_first_job_on_another_cluster_starts_a_run_of_its_own(site, run, on):
    with on("a"):
        write_saves(run, 1)
        site.run("track", run)
        site.latest(run)

    with on("b"):
        assert site.run("latest", run, "--allow-none").out == ""
