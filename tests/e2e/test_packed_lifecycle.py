"""Packed copies of checkpoints: resuming from them, rescues, room, and what counts as a copy."""

import shutil
import time
from pathlib import Path

import pytest

from support.lifecycle import DUE_DAYS, pull_unleased, steps_in, sweep, write_data
from support.matrix import once, twice
from support.packed import BF16_SHARE, write_packable_checkpoint, write_packable_model
from support.runs import write_deepspeed, write_lightning
from support.samples import MIB
from support.trees import age, contents, describe, files, flip_byte, names, stamps, total_bytes


@twice
def test_latest_unpacks_a_moved_checkpoint_once_and_leaves_the_run_alone(site, run):
    write_packable_checkpoint(run, 1)
    expected = contents(write_packable_checkpoint(run, 2))
    site.promote(run, "--compress", "--move")
    before = stamps(run)

    path = site.latest(run)

    assert path == site.scratch / "unpacked/ft/checkpoint-2"
    assert contents(path) == expected
    unpacked = [stamps(file) for file in files(path).values()]
    assert site.latest(run) == path
    assert [stamps(file) for file in files(path).values()] == unpacked
    assert stamps(run) == before


@once
def test_a_purged_run_resumes_from_its_packed_rescue_with_new_times(site, run):
    save = write_packable_checkpoint(run, 5)
    expected = contents(save)
    age(run, 200)
    site.run("track", run, "--compress")
    assert sweep(site) == [("rescue", save)]
    assert "model.safetensors.stz" in names(site.promoted / "ft/checkpoint-5")
    assert sweep(site) == []
    shutil.rmtree(run)
    age(site.promoted, 200)

    path = site.latest(run, "--allow-none")

    assert min(file.stat().st_atime for file in files(path).values()) > time.time() - 600
    assert min(file.stat().st_mtime for file in files(path).values()) > time.time() - 600
    assert contents(path) == expected


@once
def test_latest_prefers_a_plain_copy(site, run):
    age(write_packable_checkpoint(run, 1), 50)
    plain = site.promote(run, "--to", "fast")
    site.promote(run, "--compress")
    shutil.rmtree(run)

    assert site.latest(run) == plain


@once
def test_latest_unpacks_to_fast_if_scratch_is_full_and_else_fails(site, run):
    write_packable_checkpoint(run, 1)
    site.promote(run, "--compress", "--move")
    full = {"quota_command": "echo 1G 1G"}

    site.configure(tiers={"scratch": full, "fast": full})
    assert site.run("latest", run, "--allow-none", code=5).out == ""
    site.configure(tiers={"scratch": full})
    assert site.latest(run) == site.fast / "unpacked/ft/checkpoint-1"


@once
def test_latest_passes_over_a_damaged_packed_copy_but_never_starts_afresh(site, run):
    for step in (1, 2):
        age(write_packable_checkpoint(run, step), 50)
    older, newer = site.run("promote", run, "--all", "--compress").lines
    shutil.rmtree(run)

    flip_byte(Path(newer, "model.safetensors.stz"))
    assert site.latest(run).name == "checkpoint-1"
    flip_byte(Path(older, "model.safetensors.stz"))
    assert site.run("latest", run, "--allow-none", code=4).out == ""


@once
def test_latest_gives_what_a_loader_takes_within_the_item(site, run):
    file = write_lightning(run / "step=4.ckpt", 4)
    tag = write_deepspeed(site.scratch / "ds", 7)
    expected = describe(file), contents(tag.parent)

    items = [site.promote(source, "--compress", "--move") for source in (run, tag.parent)]

    assert all(item.is_dir() for item in items)
    assert (describe(site.latest(run)), contents(site.latest(tag.parent))) == expected
    assert describe(site.latest(items[0])) == expected[0]


@once
def test_latest_refuses_a_run_that_was_copied_packed(site, run):
    write_packable_checkpoint(run, 1)
    packed = site.copy(run, "work:ft", "--compress")

    for path in (packed, packed / "checkpoint-1"):
        assert "stage copy" in site.run("latest", path, "--allow-none", code=4).err


@once
def test_the_weights_of_a_packed_checkpoint_can_be_taken_alone(site, run):
    write_packable_checkpoint(run, 1)
    packed = site.promote(run, "--compress")

    weights = site.promote(packed, "--weights-only", "--to", "fast")

    assert contents(weights) == contents(site.promote(run, "--weights-only", "--to", "home"))


@once
@pytest.mark.parametrize(
    ("flag", "setting", "name"),
    [
        ([], True, "results.dat.stz"),
        (["--compress=zstd"], True, "results.dat.zst"),
        (["--compress=none"], True, "results.dat"),
    ],
)
def test_a_rescue_is_packed_as_its_path_says_or_else_its_tier(site, flag, setting, name):
    site.configure(tiers={"work": {"compress": setting}})
    results = write_data(site.scratch / "results")
    age(results, DUE_DAYS)
    site.run("track", results, *flag)

    assert sweep(site, env={"WORK": None}) == [("rescue", results)]

    (item,) = site.promoted.glob("*/results")
    assert list(files(item)) == [name]
    assert sweep(site) == []


@once
def test_packed_rescues_follow_their_runs_rules(site, run):
    site.run("track", run, "--compress", "--keep-last", "1")
    for step in (1, 2):
        age(write_packable_checkpoint(run, step), DUE_DAYS)
        sweep(site)
    sweep(site)

    assert steps_in(site.promoted / "ft") == [2]


@once
@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_packed_item_on_scratch_is_rescued_packed(site, is_damaged):
    source = write_packable_model(site.outside / "m", MIB)
    item = site.promote(source, "--compress", "--to", "scratch:kept")
    if is_damaged:
        flip_byte(item / "model.safetensors.stz")
    expected = contents(item)
    age(item, DUE_DAYS)
    site.run("track", item.parent)

    assert sweep(site) == [("rescue", item)]

    (rescue,) = site.promoted.glob("*/m")
    assert contents(rescue) == expected
    if not is_damaged:
        assert sweep(site) == []
        assert contents(site.pull(rescue)) == contents(source)


@once
def test_room_is_asked_for_the_packed_size(site, run):
    save = write_packable_checkpoint(run, 1, 8 * MIB)
    age(save, DUE_DAYS)
    site.configure(tiers={"work": {"budget": "6MiB"}, "scratch": {"rescue_to": ["work"]}})
    site.run("promote", run, code=5)
    site.run("track", run)
    site.run("sweep", code=5)

    site.run("track", run, "--compress")
    assert sweep(site) == [("rescue", save)]

    (work,) = (tier for tier in site.json("status")["tiers"] if tier["name"] == "work")
    assert work["staged_bytes"] == total_bytes(site.promoted / "ft/checkpoint-1")
    assert work["staged_bytes"] == pytest.approx(BF16_SHARE * total_bytes(save), rel=0.02)


@once
@pytest.mark.parametrize("is_whole", [True, False])
def test_a_packed_item_is_another_copy_only_while_it_is_whole(site, is_whole):
    source = write_packable_model(site.outside / "m", MIB)
    packed = site.promote(source, "--compress")
    shutil.rmtree(source)
    site.configure(tiers={"fast": {"budget": "1500K"}})
    pulled = pull_unleased(site, packed)
    if not is_whole:
        flip_byte(packed / "model.safetensors.stz")

    site.run("pull", write_data(site.work / "other", MIB), code=0 if is_whole else 5)

    assert pulled.exists() != is_whole


@once
def test_a_packed_item_comes_back_from_the_trash_as_its_version(site, run):
    write_packable_checkpoint(run, 1)
    item = site.promote(run, "--compress")
    site.run("rm", item)

    site.run("restore", item)

    assert site.json("promote", run, "--compress")["action"] == "none"
    assert site.promote(run) != item
