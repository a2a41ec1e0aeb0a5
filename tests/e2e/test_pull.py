"""`pull`: where an item goes, and which version it prints."""

import json
import os
import re
import shutil

import pytest

from support.matrix import once, twice
from support.samples import PIECE, shard_name, write, write_model, write_torch_zip
from support.trees import contents, describe, files, flip_byte, mode, names, stamp, stamps


def is_later_version(item, name):
    return re.fullmatch(f"{name}@[0-9a-f]+", item.name)


def test_a_model_is_published_read_only_under_its_name(site, model):
    item = site.pull(model)

    assert item == site.fast / "pretrained_models/tiny"
    assert contents(item) == contents(model)
    assert [mode(path) & 0o222 for path in files(item).values()] == [0, 0]
    assert names(site.pulled) == ["tiny"]
    assert site.drafts() == []
    assert names(site.local) == []


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--to", "scratch", "--as", "other name"], "scratch/pretrained_models/other name"),
        (["--to", "work:my/models"], "work/my/models/tiny"),
        (["--to", "./new"], "outside/new/tiny"),
    ],
    ids=["tier", "tier-path", "path"],
)
@once
def test_to_and_as_choose_the_place(site, model, flags, expected):
    assert site.pull(model, *flags) == site.root / expected
    assert contents(site.root / expected) == contents(model)


@twice
def test_a_lone_file_goes_inside_an_item(site):
    source = write_torch_zip(site.work / "weights.pt")
    write(site.work / "neighbour")

    report = site.json("pull", source)

    (item,) = site.pulled.iterdir()
    assert (report["item"], report["path"]) == (str(item), str(item / "weights.pt"))
    assert contents(item) == {"weights.pt": describe(source)}
    assert site.pull(source) == site.pull(item) == item / "weights.pt"
    site.run("verify", report["path"])


@twice
def test_a_second_pull_writes_nothing_but_its_lease(site, model):
    item = site.pull(model)
    before = stamps(site.root)

    report = site.json("pull", model)

    assert (report["path"], report["action"], report["bytes_copied"]) == (str(item), "none", 0)
    changed = {path for path, _ in stamps(site.root).items() ^ before.items()}
    assert {path.parent for path in changed} <= {site.fast / ".stage/holds"}


def test_a_second_pull_reads_no_payload(lustre):
    source = write_model(lustre.work / "tiny", PIECE + 2, shards=2)
    item = lustre.pull(source)
    lustre.imitation.reset_counts()

    assert lustre.pull(source) == item

    for path in (*files(source).values(), *files(item).values()):
        assert lustre.imitation.counts(path).bytes_read == 0, path


def test_a_missing_shard_is_fetched_again_and_no_other(site):
    source = write_model(site.work / "tiny", shards=3)
    item = site.pull(source)
    lost = item / shard_name(2, 3)
    lost.unlink()
    others = {path: stamp(path) for path in files(item).values()}

    report = site.json("pull", source)

    assert (report["path"], report["action"]) == (str(item), "patch")
    assert report["bytes_copied"] == lost.stat().st_size
    assert contents(item) == contents(source)
    assert mode(lost) & 0o222 == 0
    assert {path: stamp(path) for path in others} == others


def test_a_changed_source_is_a_new_version_and_the_old_one_stays(site, model):
    first = site.pull(model)
    before = stamps(first)
    write_model(model, seed=1)

    second = site.pull(model)

    assert is_later_version(second, "tiny")
    assert contents(second) == contents(model)
    assert stamps(first) == before
    write_model(model)
    assert site.pull(model) == first


def test_new_weights_with_the_same_size_and_mtime_are_a_new_version(site, model):
    first = site.pull(model)
    flip_byte(model / "model.safetensors")

    second = site.pull(model)

    assert contents(second) == contents(model) != contents(first)


@twice
def test_new_stamps_on_equal_content_are_the_same_version(site, model):
    item = site.pull(model)
    shutil.rmtree(model)
    write_model(model)
    os.utime(item / "config.json")

    report = site.json("pull", model)

    assert (report["path"], report["bytes_copied"]) == (str(item), 0)


@pytest.mark.parametrize(
    ("name", "edit"),
    [("model.safetensors", flip_byte), ("adapter_config.json", write)],
    ids=["changed", "added"],
)
@twice
def test_an_edited_item_is_neither_served_nor_repaired(site, model, name, edit):
    edited = site.pull(model)
    edit(edited / name)
    before = contents(edited)

    result = site.run("pull", model)

    assert is_later_version(result.path, "tiny")
    assert contents(result.path) == contents(model)
    assert contents(edited) == before
    assert name in result.err
    assert site.pull(model) == result.path
    site.run("pull", edited, code=4)


@twice
def test_an_item_with_a_broken_manifest_is_not_served(site, model):
    broken = site.pull(model)
    manifest = broken / ".stage/manifest.jsonl"
    header = manifest.read_text().splitlines(keepends=True)[0]
    manifest.unlink()
    manifest.write_text(header)

    item = site.pull(model)

    assert contents(item) == contents(model)
    site.run("verify", item)


@twice
def test_a_removed_version_returns_at_its_old_path_and_nothing_else_does(site, model):
    first = site.pull(model)
    shutil.rmtree(first)

    second = site.pull(write_model(model, seed=1))
    assert is_later_version(second, "tiny")
    assert not first.exists()
    shutil.rmtree(second)

    assert site.pull(model) == second
    assert site.pull(write_model(model)) == first
    assert contents(first) == contents(model)


@once
def test_copy_does_not_take_the_path_of_a_removed_version(site, model):
    item = site.pull(model)
    shutil.rmtree(item)

    site.run("copy", write_model(site.work / "other", seed=1), item, code=2)

    assert not item.exists()


@pytest.mark.parametrize("held", [[], ["mine.dat"]], ids=["empty", "filled"])
@twice
def test_a_folder_that_is_no_item_is_never_overwritten(site, model, held):
    folder = site.pulled / "tiny"
    folder.mkdir(parents=True)
    for name in held:
        write(folder / name)
    before = stamps(folder)

    item = site.pull(model)

    assert is_later_version(item, "tiny")
    assert contents(item) == contents(model)
    assert stamps(folder) == before


@twice
def test_a_source_that_lies_at_the_destination_is_printed_as_it_is(site):
    folder = write_model(site.pulled / "tiny")
    before = stamps(site.pulled)

    assert site.pull("tiny") == site.pull(folder) == folder
    assert stamps(site.pulled) == before


@twice
def test_with_the_source_gone_the_last_whole_version_is_served(site, model):
    first = site.pull(model)
    second = site.pull(write_model(model, seed=1))
    shutil.rmtree(model)

    for location in (model, "tiny"):
        result = site.run("pull", location)
        assert result.path == second
        assert "warning" in result.err

    (second / "config.json").unlink()
    assert site.pull(model) == first
    (first / "config.json").unlink()
    assert site.run("pull", model, code=None).code in (3, 4)


@pytest.mark.parametrize("variable", ["SLURM_JOB_ID", "PBS_JOBID"])
@pytest.mark.system
@once
def test_a_job_keeps_its_version_when_a_teammate_saves_the_source_anew(team, model, variable):
    ann = team.ann
    first = ann.pull(model, env={variable: "100"})
    team.bob.own(write_model(model, seed=1))

    assert ann.pull(model, env={variable: "100"}) == first
    second = ann.pull(model, env={variable: "101"})
    assert contents(second) == contents(model) != contents(first)
    assert ann.pull("tiny", env={variable: "100"}) == first


@pytest.mark.parametrize(
    "job",
    [
        {"SLURM_JOB_ID": "100"},
        {"PBS_JOBID": "100"},
        {"SLURM_JOB_ID": "100", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "1"},
    ],
    ids=["slurm", "pbs", "lone-task"],
)
@once
def test_a_job_that_saves_a_model_anew_gets_the_new_one(site, model, job):
    site.pull(model, env=job)

    for seed in (1, 2):
        item = site.pull(write_model(model, seed=seed), env=job)
        assert contents(item) == contents(model)
        assert site.pull("tiny", env=job) == item


@once
def test_the_tasks_of_one_step_agree(site, model):
    def pull(step):
        return site.run("pull", model, env={"SLURM_JOB_ID": "100", "SLURM_STEP_ID": str(step)})

    first = pull(0).path
    write_model(model, seed=1)

    assert (pull(0).path, "warning" in pull(0).err) == (first, True)
    assert contents(pull(1).path) == contents(model)
    assert pull(0).path == first


@pytest.mark.parametrize("step", [{}, {"SLURM_STEP_ID": "0"}], ids=["script", "step"])
@once
def test_the_first_pull_after_a_requeue_gets_what_the_job_had(site, model, step):
    job = {"SLURM_JOB_ID": "100"}
    site.pull(model, env=job | step)
    had = site.pull(write_model(model, seed=1), env=job)
    write_model(model, seed=2)
    job["SLURM_RESTART_COUNT"] = "1"

    assert site.pull(model, env=job | step) == had
    if step:
        assert site.pull(model, env=job | step) == had
    assert contents(site.pull(model, env=job)) == contents(model)


@once
def test_a_job_record_without_a_count_of_restarts_still_holds(site, model):
    first = site.pull(model, env={"SLURM_JOB_ID": "100"})
    (record,) = site.fast.glob(".stage/user-*/jobs/*.json")
    fields = json.loads(record.read_text())
    del fields["restarts"]
    write(record, json.dumps(fields))
    write_model(model, seed=1)

    assert site.pull(model, env={"SLURM_JOB_ID": "100", "SLURM_RESTART_COUNT": "1"}) == first


@twice
def test_a_job_keeps_its_version_when_the_item_has_lost_a_file(site, model):
    job = {"SLURM_JOB_ID": "100"}
    item = site.pull(model, env=job)
    (item / "config.json").unlink()

    assert site.pull(model, env=job) == item
    assert contents(item) == contents(model)


@once
def test_a_folder_with_no_files_is_refused(site):
    (site.work / "empty/sub").mkdir(parents=True)

    site.run("pull", site.work / "empty", code=4)

    assert names(site.pulled) == []


@once
def test_the_longest_name_leaves_room_for_its_versions(site, model):
    name = "n" * 238
    site.run("pull", model, "--as", name + "n", code=2)
    assert site.pull(model, "--as", name) == site.pulled / name

    assert is_later_version(site.pull(write_model(model, seed=1), "--as", name), name)
