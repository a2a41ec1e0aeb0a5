"""`rm`, `restore` and the trash: also when killed, raced, or with no byte left."""

import errno
import itertools
import os
import shutil
import signal
import time
from datetime import datetime

import pytest

from support.lifecycle import (
    age_trash,
    killed_at_rename,
    paused_once_gone,
    pull_unleased,
    steps_in,
    sweep,
    trash,
    trash_folder,
    write_data,
    write_saves,
)
from support.matrix import once, twice
from support.samples import (
    MIB,
    PAGE,
    write,
    write_checkpoint,
    write_files,
    write_model,
    write_torch_zip,
)
from support.trees import DAY_SECONDS, contents, describe, files, names, stamps, walk
from support.volumes import DiskImage, mount_tmpfs
from support.watching import Watch


def test_a_removed_item_can_be_restored_as_it_was(site, model):
    item = site.pull(model)

    site.run("rm", item)
    assert names(site.pulled) == site.json("ls")["items"] == []
    assert list(trash(site)) == [item]
    site.run("restore", item)

    assert contents(item) == contents(model)
    assert trash(site) == {}
    report = site.json("pull", model)
    assert (report["path"], report["bytes_copied"]) == (str(item), 0)
    site.run("rm", item, "--now")
    assert names(site.pulled) == names(trash_folder(site, site.fast)) == []


@once
def test_d8_a_last_copy_stays_its_whole_term_and_no_longer(site, run):
    dropped, _ = write_saves(run, 1, 2)
    item = site.pull(write_data(site.outside / "a"))
    site.run("track", run, "--keep-last", "1")
    site.run("sweep")
    site.run("rm", item)
    site.configure(tiers={"fast": {"budget": "1K"}, "scratch": {"quota_command": "echo 1M 1M"}})

    for tier in (site.fast, site.scratch):
        age_trash(site, tier, days=2.9)
    assert sweep(site, code=5) == []
    assert set(trash(site)) == {dropped, item}

    for tier in (site.fast, site.scratch):
        age_trash(site, tier, days=0.2)
    assert [action for action, _ in sweep(site)] == ["empty", "empty"]
    assert names(trash_folder(site, site.fast)) == names(trash_folder(site, site.scratch)) == []


@once
def test_with_no_term_a_rule_deletes_at_once(site, run):
    site.configure(tiers={"scratch": {"keep_trash": "0s"}})
    dropped, _ = write_saves(run, 1, 2)
    site.run("track", run, "--keep-last", "1")

    assert sweep(site) == [("delete", dropped)]
    site.run("restore", dropped, code=3)


@once
def test_rm_takes_nothing_that_is_neither_an_item_nor_tracked(site, run, model):
    write_saves(run, 1)
    item = site.pull(model)
    site.run("track", run)
    before = stamps(site.root)

    for path in (model, run.parent, site.scratch, item / "config.json", site.fast / ".stage", ""):
        site.run("rm", path, "--force", "--now", code=2)
    site.run("rm", run / "absent", code=3)
    site.run("rm", item, "--now", "--dry-run")

    assert stamps(site.root) == before


@once
def test_rm_of_a_tracked_tiers_root_is_refused(site, run):
    write_saves(run, 1)
    site.run("track", site.scratch)

    site.run("rm", site.scratch, "--now", code=2)

    assert steps_in(run) == [1]


@once
def test_rm_of_a_link_leaves_what_it_leads_to(site, run):
    (save,) = write_saves(run, 1)
    outside = write_data(site.outside / "precious")
    (run / "best").symlink_to(save.name)
    (run / "extra").mkdir()
    (run / "extra/data").symlink_to(outside)
    site.run("track", run)

    site.run("rm", run / "extra", "--now")
    site.run("rm", run / "best", "--now", code=None)

    assert names(outside) == ["precious.dat"]
    assert save.exists()


@once
def test_rm_needs_force_for_a_pin_on_it_above_it_or_in_it(site, run):
    (save,) = write_saves(run, 1)
    site.run("track", run)
    site.run("pin", save)

    for path in (save, run, save / "optimizer.pt"):
        assert "--force" in site.run("rm", path, "--verbose", code=2).err
    site.run("rm", save, "--force")

    assert names(run) == []


@once
def test_rm_of_a_name_with_several_versions_asks_which(site, model):
    first = site.pull(model)
    second = site.pull(write_model(model, seed=1))

    assert second.name in site.run("rm", "tiny", code=2).err
    site.run("rm", second.name)

    assert names(site.pulled) == [first.name]
    site.run("restore", second.name)
    assert second.exists()


@once
def test_restore_brings_back_the_last_removal_and_overwrites_nothing(site, run):
    site.run("track", run)
    for text in ("first", "second", "third", "last"):
        site.run("rm", write(run / "notes.txt", text))
    notes = write(run / "notes.txt", "new")

    site.run("restore", notes, code=2)
    assert notes.read_text() == "new"
    notes.unlink()
    site.run("restore", notes)

    assert notes.read_text() == "last"


@once
def test_restore_of_a_run_brings_back_all_that_was_under_it(site, run):
    write_saves(run, 1, 2, 3)
    site.run("track", run, "--keep-last", "1")
    site.run("sweep")
    shutil.rmtree(run.parent)

    site.run("restore", run, "--dry-run")
    assert not run.exists()
    site.run("restore", "scratch:runs/ft")

    assert steps_in(run) == [1, 2]
    site.run("restore", run, code=3)


@once
@pytest.mark.parametrize("is_counted", [True, False], ids=["counted", "as first released"])
def test_restore_says_so_if_the_purge_has_thinned_a_folder(site, run, is_counted):
    thinned, whole, _ = write_saves(run, 1, 2, 3, days=1)
    site.run("track", run, "--keep-last", "1")
    site.run("sweep")
    for entry in [] if is_counted else trash(site).values():
        version, fate, seconds, writer, origin = entry.name.split(".", 4)
        writer = writer[:16] + writer[-8:]
        entry.rename(entry.with_name(f"{version}.{fate}.{seconds}.{writer}.{origin}"))
    (trash(site)[thinned] / "optimizer.pt").unlink()

    assert site.run("restore", whole).err.count("purge") == 0
    assert f"{thinned} is not complete" in site.run("restore", thinned).err
    assert steps_in(run) == [1, 2, 3]


@once
def test_restore_says_so_if_the_purge_has_taken_a_whole_member(site, run):
    for step, kind in itertools.product((1, 2), ("model", "optimizer")):
        write_torch_zip(run / f"{kind}-step{step}.pt", seed=step)
    site.run("track", run, "--keep-last", "1")
    site.run("sweep")
    trash(site)[run / "optimizer-step1.pt"].unlink()

    assert "lost 1 of its 2 files" in site.run("restore", run).err


@once
def test_no_date_is_promised_that_the_purge_precedes(site, run):
    (old,), (young,) = write_saves(run, 1, days=39), write_saves(run, 2)
    site.run("track", run)

    assert "until the purge" in site.json("rm", old)["steps"][0]["reason"]
    assert "for 3d" in site.json("rm", young)["steps"][0]["reason"]

    days_left = {
        entry["path"]: (datetime.fromisoformat(entry["until"]).timestamp() - time.time())
        / DAY_SECONDS
        for entry in site.json("restore")["trash"]
    }
    assert days_left == pytest.approx({str(old): 1, str(young): 3}, abs=0.01)


@once
def test_an_item_that_is_restored_never_lands_on_a_name_given_to_other_content(site, model):
    item = site.pull(model)
    site.run("rm", item)
    assert site.pull(write_model(model, seed=1)) == item

    site.run("restore", item, code=2)
    age_trash(site, site.fast, days=4)
    site.run("sweep")

    assert contents(item) == contents(model)
    site.run("rm", item)


@twice
def test_odd_and_long_names_go_to_the_trash_and_return(site):
    odd = ["a b\n'$x*", "50%2F.1.2", os.fsdecode(b"\xff\xfe"), "-rf", "é" * 120 + "/" + "y" * 255]
    top = site.scratch / "r%s"
    for name in odd:
        write_saves(top / name, 1, 2)
    before = contents(top)
    site.run("track", top, "--keep-last", "1")

    site.run("sweep")
    assert set(trash(site)) == {top / name / "checkpoint-1" for name in odd}
    site.run("restore", top)

    assert contents(top) == before
    assert names(trash_folder(site, site.scratch)) == []


@once
def test_the_trash_is_private_and_empties_folders_that_were_closed(team):
    data = write_data(team.ann.work / "results/sub")
    team.ann.own(data.parent)
    data.chmod(0o500)
    team.ann.run("track", data.parent)
    team.ann.run("rm", data.parent)

    assert not team.bob.can_read(trash(team.ann)[data.parent])
    team.bob.run("restore", data.parent, code=3)
    team.ann.run("rm", data.parent, "--now")
    assert names(trash_folder(team.ann, team.ann.work)) == []


@once
def test_a3_a_teammates_checkpoints_in_a_tracked_folder_stay(team):
    run = team.ann.work / "runs/ft"
    own, others, mixed, _ = write_saves(run, 1, 2, 3, 4)
    team.ann.own(run.parent)
    team.bob.own(others)
    team.bob.own(mixed / "optimizer.pt")
    team.ann.run("track", run, "--keep-last", "1")

    assert sweep(team.ann) == [("trash", own)]
    for path in (others, run):
        team.ann.run("rm", path, code=6)
    assert steps_in(run) == [2, 3, 4]


@twice
def test_d3_what_a_killed_sweep_left_unchecked_goes_back(site, run):
    dropped, newest = write_saves(run, 1, 2)
    expected = contents(dropped)
    site.run("track", run, "--keep-last", "1")
    with paused_once_gone(site, dropped, "sweep") as process:
        process.kill()
    shutil.rmtree(newest)

    assert sweep(site) == [("restore", dropped)]
    assert contents(dropped) == expected


@once
def test_d3_a_sweep_killed_at_any_rename_loses_nothing_and_splits_no_save(site):
    kills = 0
    for count in itertools.count(1):
        run = site.scratch / f"run{count}"
        for step, kind in itertools.product((1, 2), ("model", "optimizer")):
            write_torch_zip(run / f"{kind}-step{step}.pt", seed=step)
        before = contents(run)
        site.run("track", run, "--keep-last", "1")

        code = site.run("sweep", engine="threads", wrapper=killed_at_rename(count), code=None).code
        site.run("sweep")
        site.run("sweep")

        assert names(run) == ["model-step2.pt", "optimizer-step2.pt"]
        site.run("restore", run)
        assert contents(run) == before
        site.run("untrack", run)
        if code != -signal.SIGKILL:
            break
        kills += 1
    assert kills >= 2


@once
@pytest.mark.parametrize("event", ["pinned", "written", "the newest lost", "linked"])
def test_d3_a_checkpoint_stays_if_the_grounds_change_after_the_plan(site, run, event):
    (first, _), (second, newest) = write_saves(run.parent / "a", 1, 9), write_saves(run, 2, 3)
    site.run("track", run.parent, "--keep-last", "1")

    with paused_once_gone(site, first, "sweep") as process:
        if event == "pinned":
            site.run("pin", second)
        elif event == "written":
            write_checkpoint(run, 2, seed=5)
        elif event == "linked":
            (run / "best").symlink_to(second.name)
        else:
            shutil.rmtree(newest)

    process.wait()
    assert second.exists()


@twice
def test_d3_a_checkpoint_returns_if_it_is_written_to_on_its_way_out(site, run):
    dropped, _ = write_saves(run, 1, 2)
    site.run("track", run, "--keep-last", "1")

    with (dropped / "optimizer.pt").open("ab", buffering=0) as file:  # noqa: SIM117
        with paused_once_gone(site, dropped, "sweep"):
            file.write(b"more")

    assert (dropped / "optimizer.pt").read_bytes().endswith(b"more")


@once
def test_d3_holds_are_checked_again_before_emptying(site, run):
    dropped, _ = write_saves(run, 1, 2)
    site.run("track", run, "--keep-last", "1")
    site.run("sweep")
    site.run("pin", run)
    age_trash(site, site.scratch, days=4)

    site.run("sweep")
    site.run("restore", dropped)

    assert steps_in(run) == [1, 2]


def fill(tier):
    """Takes every byte, and then every name that needs no byte."""
    filler = tier / "filler"
    filler.mkdir()
    with (filler / "bytes").open("wb", buffering=0) as file:
        size = 0
        for step in (64 * MIB, MIB, PAGE):
            while succeeds(os.posix_fallocate, file.fileno(), size, step):
                size += step
    for number in itertools.count():
        if not succeeds(write, filler / str(number), "x"):
            break
    for number in itertools.count():
        if not succeeds((filler / f"empty{number}").touch):
            break


def succeeds(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        return False
    return True


@pytest.fixture(params=["tmpfs", "xfs", "quota"])
def cramped(request, spare, cleanup, make_lustre):
    """A site whose `fast` and `home` share one volume, and a function that fills it."""
    site = make_lustre()
    if request.param == "quota":
        return site, lambda: site.imitation.exceed_quota("create")
    if request.param == "tmpfs":
        mount = mount_tmpfs(spare / "volume", "size=8m,nr_inodes=200")
    else:
        mount = DiskImage(spare / "image", spare / "volume").mounted()
    volume = cleanup.enter_context(mount)
    site.fast, site.home = volume / "fast", volume / "home"
    for tier in (site.fast, site.home):
        tier.mkdir()
    return site, lambda: fill(volume)


def weights_in(tier):
    return [describe(path) for path in walk(tier) if path.name == "model.safetensors"]


on_the_default_engine = pytest.mark.parametrize("engine", ["auto"])


@on_the_default_engine
def test_row_19_rm_restore_and_rm_now_work_with_no_byte_left(cramped):
    site, fill_up = cramped
    item = site.pull(write_model(site.work / "tiny", MIB))
    fill_up()

    site.run("rm", item)
    assert list(trash(site)) == [item]
    site.run("restore", item)
    assert len(files(item)) == 2
    site.run("rm", item, "--now")

    assert weights_in(site.fast) == []


@on_the_default_engine
def test_row_19_rm_now_of_tracked_data_works_with_no_byte_left(cramped):
    site, fill_up = cramped
    save = write_checkpoint(site.fast / ("long" * 50) / ("name" * 50), 1)
    site.run("track", save.parent)
    fill_up()

    site.run("rm", save, "--now")

    assert weights_in(site.fast) == []


@on_the_default_engine
def test_row_19_a_sweep_drops_evicts_and_empties_with_no_byte_left(cramped):
    site, fill_up = cramped
    pull_unleased(site, write_model(site.work / "spare", MIB))
    site.run("rm", site.pull(write_model(site.outside / "due", seed=1)))
    age_trash(site, site.fast, days=4)
    _, kept = write_saves(site.fast / "ft", 1, 2)
    site.run("track", kept.parent, "--keep-last", "1")
    site.configure(tiers={"fast": {"budget": "100K"}})
    fill_up()

    assert sorted(action for action, _ in sweep(site)) == ["empty", "evict", "trash"]

    assert list(trash(site)) == [kept.parent / "checkpoint-1"]
    assert len(weights_in(site.fast)) == 2


@on_the_default_engine
@pytest.mark.parametrize("cramped", ["tmpfs", "xfs"], indirect=True)
def test_a_dropped_copy_gives_way_with_no_byte_left(cramped):
    site, fill_up = cramped
    run = site.scratch / "ft"
    for step in (1, 2):
        write_files(write_checkpoint(run, step, 2 * MIB), *(f"{n}.dat" for n in range(10)))
        Watch(site, run, "--keep-last", "1", "--to", "fast").end()
    fill_up()

    item = site.promote(write_checkpoint(run, 3, MIB), "--to", "fast")

    assert steps_in(item.parent) == [2, 3]


@on_the_default_engine
def test_row_19_the_first_removal_in_a_tier_works_with_no_byte_left(cramped):
    site, fill_up = cramped
    dropped, kept = write_saves(site.fast / "ft", 1, 2)
    site.run("track", kept.parent, "--keep-last", "1")
    fill_up()

    site.run("sweep")
    site.run("rm", dropped, "--now")

    assert weights_in(site.fast) == weights_in(kept)
