"""`promote --move`, which must never take the only good copy."""

import itertools
import json
import mmap
import os
import shutil
import signal

import pytest

from support.lifecycle import killed_at_rename, paused_once_gone
from support.matrix import once, once_on_disk, twice
from support.runs import write_deepspeed, write_evaluated, write_lightning
from support.samples import PIECE, write, write_checkpoint, write_files
from support.site import LONG_COPY_BYTES
from support.trees import contents, cut_tail, flip_byte, names, stamps, walk


def weights_below(folder):
    return [path for path in walk(folder) if path.name == "model.safetensors"]


def test_the_source_goes_once_it_is_copied_and_the_rest_of_the_run_stays(site, run):
    older, newest = write_checkpoint(run, 100), write_checkpoint(run, 200)
    expected, before = contents(newest), stamps(older)

    item = site.promote(run, "--move")

    assert contents(item) == expected
    assert names(run) == ["checkpoint-100"]
    assert stamps(older) == before
    assert weights_below(site.scratch) == weights_below(older)


@once
@pytest.mark.parametrize("source", ["", "checkpoint-200"], ids=["run", "checkpoint"])
def test_moving_again_prints_the_same_path_and_takes_nothing_more(site, run, source):
    for step in (100, 200):
        write_checkpoint(run, step)
    item = site.promote(run / source, "--move")

    assert site.promote(run / source, "--move") == item
    assert names(run) == ["checkpoint-100"]


@once
def test_latest_follows_a_moved_checkpoint_and_says_so(site, run):
    for step in (100, 200):
        write_checkpoint(run, step)
    *_, newest = site.run("promote", run, "--all", "--move").lines

    result = site.run("latest", run, "--allow-none")

    assert names(run) == []
    assert str(result.path) == newest
    assert "moved" in result.err


@once
def test_the_best_is_still_found_after_it_was_moved(site, run):
    write_evaluated(run, 100, eval_loss=0.1)
    write_evaluated(run, 200, best=str(run / "checkpoint-100"), eval_loss=0.2)

    item = site.promote(run, "--best", "--move")

    assert site.promote(run, "--best") == item == site.promoted / "ft/checkpoint-100"


@once
def test_side_files_and_neighbours_stay(site, run):
    for step in (100, 200):
        write_deepspeed(run, step)
    files = site.scratch / "lightning"
    for step in (1, 2):
        write_lightning(files / f"epoch=0-step={step}.ckpt", step)

    site.promote(run, "--step", "100", "--move")
    site.promote(files, "--step", "1", "--move")

    assert names(run) == ["global_step200", "latest", "zero_to_fp32.py"]
    assert names(files) == ["epoch=0-step=2.ckpt"]


@once
def test_what_a_link_in_the_source_leads_to_stays(site, run):
    checkpoint = write_checkpoint(run, 100)
    target = (checkpoint / "model.safetensors").rename(site.scratch / "model.safetensors")
    (checkpoint / "model.safetensors").symlink_to(target)

    item = site.promote(run, "--move")

    assert names(run) == []
    assert (item / "model.safetensors").read_bytes() == target.read_bytes()


@once
@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--dry-run", 0),
        ("--to scratch", 2),
        ("--to local", 2),
        ("--weights-only", 2),
        ("--exclude *.pt", 2),
    ],
)
def test_the_source_stays_unless_a_whole_copy_lasts(site, run, flags, code):
    write_checkpoint(run, 100)
    before = stamps(site.root)

    site.run("promote", run, "--move", *flags.split(), code=code)

    assert stamps(site.root) == before


@once
def test_a_tier_of_the_users_own_lasts_only_if_the_settings_say_so(site, run):
    source = write_checkpoint(run, 100)
    site.configure(tiers={"vault": {"path": site.outside}})
    site.run("promote", run, "--move", "--to", "vault", code=2)
    assert source.exists()

    site.configure(tiers={"vault": {"path": site.outside, "lasting": True}})
    site.run("promote", run, "--move", "--to", "vault")
    assert not source.exists()


@once
def test_d2_a_cache_on_a_lasting_tier_does_not_last(site, run):
    save = write_checkpoint(run, 100)
    cache = write(site.work / "cache/CACHEDIR.TAG").parent

    assert "in a cache" in site.run("promote", save, "--to", cache / "a", "--move", code=2).err

    assert save.exists()


@once
@pytest.mark.parametrize("name", [".stage/notes", "sub/.stage-draft-a/notes", ".stage-user-0"])
def test_a_source_stays_if_no_copy_would_take_all_of_it(site, name):
    results = write_files(site.scratch / "results", "a.dat", name)

    refusal = site.run("promote", results, "--move", code=2).err

    assert "is named like stage's own files" in refusal
    assert (results / name).exists()
    assert names(site.promoted) == []


@once
def test_a_source_with_a_fifo_is_refused_before_the_copy(site):
    results = write_files(site.scratch / "results", "a.dat")
    os.mkfifo(results / "pipe")

    assert "pipe is a socket, FIFO" in site.run("promote", results, "--move", code=2).err

    assert names(results) == ["a.dat", "pipe"]
    assert names(site.promoted) == []


@once
@pytest.mark.parametrize("target", ["..", "/dev/null"])
def test_a_source_stays_if_the_copy_left_out_one_of_its_links(site, target):
    results = write_files(site.scratch / "exp/results", "a.dat")
    (results / "link").symlink_to(target)

    assert f"lacks {results}/link" in site.run("promote", results, "--move", code=4).err

    assert names(results) == ["a.dat", "link"]


@once
def test_dangling_links_are_moved_as_they_are(site):
    results = write_files(site.scratch / "results", "a.dat")
    targets = {"far": "/mounted/elsewhere", "inside": "later.dat", "up": "../gone", "loop": "loop"}
    for name, target in targets.items():
        (results / name).symlink_to(target)
    site.promote(results)

    item = site.promote(results, "--move")

    assert {name: str((item / name).readlink()) for name in targets} == targets
    assert not results.exists()
    site.run("verify", item)


@once_on_disk
@pytest.mark.parametrize("name", ["", "a.dat"], ids=["folder", "lone file"])
def test_bytes_written_through_a_mapping_are_moved_though_no_stamp_shows_them(site, name):
    source = write_files(site.scratch / "results", "a.dat", size=PIECE) / name
    path = site.scratch / "results/a.dat"
    with path.open("r+b") as file, mmap.mmap(file.fileno(), PIECE) as mapped:
        mapped[:3] = b"old"
        site.promote(source)
        mapped[:3] = b"new"

    moved = site.promote(source, "--move")

    assert (moved if name else moved / "a.dat").read_bytes()[:3] == b"new"
    assert not source.exists()


@once
def test_empty_folders_are_moved_too(site):
    results = write_files(site.scratch / "results", "a.dat")
    site.promote(results)
    (results / "plots/old").mkdir(parents=True)

    assert (site.promote(results, "--move") / "plots/old").is_dir()


@once
@pytest.mark.parametrize("flags", [[], ["--compress"]], ids=["plain", "packed"])
def test_an_earlier_copy_gets_the_execute_bits_that_it_lacks(site, flags):
    results = write_files(site.scratch / "results", "a.dat", "bin/run.sh")
    item = site.promote(results, *flags)
    (results / "bin/run.sh").chmod(0o755)

    assert site.promote(results, "--move", *flags) == item

    assert not results.exists()
    site.run("verify", item)
    pulled = site.pull(item)
    assert [os.access(pulled / name, os.X_OK) for name in ("a.dat", "bin/run.sh")] == [False, True]
    lines = (item / ".stage/manifest.jsonl").read_text().splitlines()
    assert [line["path"] for line in map(json.loads, lines) if line.get("executable")] == [
        "bin/run.sh"
    ]


@once
def test_a_teammates_copy_without_an_execute_bit_is_no_copy(team):
    results = team.ann.own(write_files(team.ann.work / "results", "run.sh"))
    team.bob.promote(results, "--to", "work:kept")
    (results / "run.sh").chmod(0o755)

    refusal = team.ann.run("promote", results, "--to", "work:kept", "--move", code=4).err

    assert "execute bit" in refusal
    assert results.exists()


@once
def test_a_result_that_was_added_to_an_item_is_not_lost_by_moving_it(site):
    item = site.promote(write_checkpoint(site.outside / "ft", 1), "--to", "scratch")
    write(item / "eval_results.json", "{}")
    write(item / "__pycache__/modeling.cpython-311.pyc")

    moved = site.promote(item, "--move")

    assert (moved / "eval_results.json").read_text() == "{}"
    assert not item.exists()


@once
def test_a_packed_item_is_moved(site):
    source = write_checkpoint(site.outside / "ft", 1)
    packed = site.promote(source, "--compress", "--to", "scratch")

    item = site.promote(packed, "--move")

    assert not packed.exists()
    assert contents(site.pull(item)) == contents(source)


@once
def test_an_item_is_moved_whole_or_not_at_all(site):
    item = site.pull(write_files(site.work / "data", "a.dat", "sub/b.dat"))
    own_copy = shutil.copytree(item, site.scratch / "mine")
    for folder in (own_copy, own_copy / "sub"):
        folder.chmod(0o755)

    assert "never changes" in site.run("promote", item / "sub", "--move", code=2).err

    site.run("verify", item)
    site.run("promote", own_copy / "sub", "--move")
    assert not (own_copy / "sub").exists()


@once
def test_a_damaged_source_stays(site, run):
    cut_tail(write_checkpoint(run, 100) / "model.safetensors")
    before = stamps(run)

    site.run("promote", run, "--move", code=4)

    assert stamps(run) == before


@twice
def test_an_earlier_copy_that_has_gone_bad_does_not_count(site, run):
    expected = contents(write_checkpoint(run, 100))
    flip_byte(site.promote(run) / "model.safetensors")

    assert contents(site.promote(run, "--move")) == expected


@once
def test_a_promoted_item_is_not_moved_onto_itself(site, run):
    expected = contents(write_checkpoint(run, 100))
    item = site.promote(run)

    site.run("promote", item, "--move", code=None)

    assert contents(item) == expected


def test_the_copy_is_read_back_before_the_source_goes(lustre):
    write_checkpoint(lustre.scratch / "ft", 100, 2 * PIECE)

    item = lustre.promote(lustre.scratch / "ft", "--move")

    assert lustre.imitation.counts(item / "model.safetensors").bytes_read >= 2 * PIECE


def test_the_source_stays_if_one_of_several_copies_fails(lustre):
    checkpoint = write_checkpoint(lustre.scratch / "ft", 100)
    before = stamps(checkpoint.parent)
    lustre.imitation.exceed_quota("close", tier="fast")

    lustre.run("promote", checkpoint, "--move", "--to", "work", "--to", "fast", code=5)

    assert stamps(checkpoint.parent) == before


@twice
def test_a_killed_move_leaves_the_source_and_a_rerun_completes(site, run):
    expected = contents(write_checkpoint(run, 100, LONG_COPY_BYTES))
    before = stamps(run)

    site.start_midway("promote", run, "--move").kill()

    assert stamps(run) == before
    assert contents(site.promote(run, "--move")) == expected
    assert names(run) == []


@once
def test_a_kill_between_the_last_steps_loses_nothing_and_a_rerun_completes(site):
    for count in itertools.count(1):
        run = site.scratch / f"run{count}"
        expected = contents(write_checkpoint(run, 100))
        words = ["promote", run, "--move", "--jobs", "1"]

        code = site.run(*words, engine="threads", wrapper=killed_at_rename(count), code=None).code

        assert code in (0, -signal.SIGKILL)
        assert contents(site.promote(run, "--move")) == expected
        assert weights_below(site.scratch) == []
        if code == 0:
            break
    assert count > 1


@once
def test_a_rerun_completes_a_move_that_was_killed_with_the_source_gone(site, run):
    save = write_checkpoint(run, 100)
    expected = contents(save)
    words = run, "--move", "--as", "copy"  # So only the source's rename has the save's name.
    with paused_once_gone(site, save, "promote", *words) as process:
        process.send(signal.SIGKILL)

    assert (process.wait(None).code, names(run)) == (-signal.SIGKILL, [])
    assert contents(site.promote(*words)) == expected
    assert weights_below(site.scratch) == []


@twice
def test_a_save_that_the_trainer_rewrites_during_the_move_is_not_lost(site, run):
    checkpoint = write_checkpoint(run, 100, LONG_COPY_BYTES)
    process = site.start_midway("promote", run, "--move")
    process.pause()
    expected = contents(write_checkpoint(run, 100, seed=1))
    process.resume()

    result = process.wait(None)

    assert result.code in (0, 4)
    assert contents(result.path if result.code == 0 else checkpoint) == expected


@once
def test_a_teammates_checkpoint_is_not_moved(site, team):
    run = site.work / "ft"
    write_checkpoint(run, 100)
    team.ann.own(run).chmod(0o777)
    before = stamps(run)

    team.bob.run("promote", run, "--move", code=6)

    assert stamps(run) == before


@once
@pytest.mark.parametrize("keeps_first", [True, False], ids=["both", "second alone"])
def test_a_move_explains_the_loss_for_a_copy_of_the_copy_too(site, run, keeps_first):
    for step in (100, 200):
        write_checkpoint(run, step)
    first = site.promote(run, "--move")
    second = site.promote(first.parent, "--to", "fast")
    if not keeps_first:
        shutil.rmtree(first)

    assert site.latest(run) in (first, second)
