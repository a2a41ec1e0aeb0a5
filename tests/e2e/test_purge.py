"""Sources that the purge has thinned, which must not pass for edited ones."""

import os
import shutil

import pytest

from support.matrix import once, twice
from support.samples import shard_name, write, write_files, write_model
from support.trees import age, contents, flip_byte, names


def pull_then_lose_a_file(site, tier, days):
    source = write_files(tier / "data", "a.dat", "b.dat", "c.dat")
    age(source / "b.dat", days)
    whole = site.pull(source)
    (source / "b.dat").unlink()
    return source, whole


@twice
def test_pull_serves_the_whole_version_of_a_thinned_source_until_forced(site):
    source, whole = pull_then_lose_a_file(site, site.scratch, days=41)

    result = site.run("pull", source)

    assert result.path == whole
    assert "warning" in result.err
    assert "b.dat" in result.err
    assert contents(site.pull(source, "--force")) == contents(source)
    assert "b.dat" in names(whole)


@once
def test_a_thinned_source_is_not_published_elsewhere(site):
    source, whole = pull_then_lose_a_file(site, site.scratch, days=41)

    assert "b.dat" in site.run("promote", source, code=4).err
    elsewhere = site.run("pull", source, "--to", "work", code=None)

    assert elsewhere.code == 4 or contents(elsewhere.path) == contents(whole)


@once
def test_a_thinned_source_is_damaged_when_no_whole_version_is_left(site):
    source, whole = pull_then_lose_a_file(site, site.scratch, days=41)
    (whole / "b.dat").unlink()

    assert "b.dat" in site.run("pull", source, code=4).err


@pytest.mark.parametrize(("tier", "days"), [("scratch", 5), ("work", 200)])
@once
def test_a_loss_that_the_purge_cannot_explain_is_an_edit(site, tier, days):
    source, _ = pull_then_lose_a_file(site, site.root / tier, days)

    assert contents(site.pull(source)) == contents(source)


@once
def test_an_item_that_has_lost_files_is_no_source_until_forced(site):
    source = write_files(site.work / "data", "a.dat", "b.dat")
    item = site.copy(source, site.scratch / "data")
    shutil.rmtree(source)
    (item / "b.dat").unlink()

    assert "b.dat" in site.run("pull", item, code=4).err
    for name in names(item / ".stage"):
        (item / ".stage" / name).unlink()
    site.run("pull", item, code=4)

    assert contents(site.pull(item, "--force")) == contents(item)


@pytest.mark.parametrize("shards", [1, 2, 3])
@once
def test_a_whole_new_save_at_the_old_path_is_new(site, shards):
    source = write_model(site.scratch / "out/final", shards=3)
    write(source / "tokenizer.model")
    age(source, 41)
    site.pull(source)
    site.promote(source)
    shutil.rmtree(source)
    write_model(source, shards=shards, seed=1)

    assert contents(site.pull(source)) == contents(site.promote(source)) == contents(source)


@pytest.mark.parametrize(
    "name", ["train.log", "config.json", "eval_results.json", "cache/0.bin", "model.gguf"]
)
@once
def test_what_is_written_beside_thinned_weights_is_no_new_save(site, name):
    source = write_model(site.scratch / "out/final", shards=2)
    write(source / "train.log")
    age(source, 41)
    whole = site.pull(source)
    (source / shard_name(1, 2)).unlink()
    os.utime(source / shard_name(2, 2))
    write(source / name, '{"new": 1}')

    result = site.run("pull", source)

    assert (result.path, "purge" in result.err) == (whole, True)


@once
def test_the_whole_version_of_a_thinned_source_may_lie_in_another_tier(site):
    source = write_files(site.scratch / "data", "a.dat", "b.dat")
    age(source, 41)
    whole = site.promote(source)
    (source / "b.dat").unlink()

    result = site.run("pull", source)

    assert (result.path, contents(result.path)) == (site.pulled / "data", contents(whole))
    assert "b.dat" in result.err


def purge_state(site, item, empty_folders):
    for state in (item / ".stage", site.scratch / ".stage"):
        for file in [path for path in state.rglob("*") if path.is_file()]:
            file.unlink()
    if empty_folders:
        (item / ".stage").rmdir()


@pytest.mark.parametrize("empty_folders", [False, True])
@pytest.mark.parametrize("lost", [[], ["config.json"], ["config.json", "model.safetensors"]])
@pytest.mark.parametrize("folder", ["models/tiny", "anywhere/other"])
@once
def test_an_item_whose_state_was_purged_returns_at_its_path(site, folder, lost, empty_folders):
    source = write_model(site.work / folder)
    item = site.pull(source, "--to", "scratch", "--as", "tiny")
    write(item / "eval_results.json")
    before = contents(item)
    purge_state(site, item, empty_folders)
    for name in lost:
        (item / name).unlink()
    if len(lost) == 2:
        (item / "eval_results.json").unlink()
        del before["eval_results.json"]

    for job in "12":
        assert site.pull("tiny", "--to", "scratch", env={"SLURM_JOB_ID": job}) == item

    assert (contents(item), names(item.parent)) == (before, ["tiny"])
    site.run("verify", item)


@pytest.mark.parametrize("left", ["all", "nothing", "an edit"])
@once
def test_the_path_of_a_purged_item_never_gets_other_content(site, model, left):
    item = site.pull(model, "--to", "scratch")
    purge_state(site, item, empty_folders=True)
    if left == "nothing":
        shutil.rmtree(item)
    if left == "an edit":
        flip_byte(item / "model.safetensors")
    else:
        write_model(model, seed=1)
    before = item.exists() and contents(item)

    fresh = site.pull("tiny", "--to", "scratch")

    assert fresh != item
    assert contents(fresh) == contents(model)
    assert (item.exists() and contents(item)) == before
    assert site.pull("tiny", "--to", "scratch") == fresh


@once
def test_an_item_whose_record_was_purged_still_follows_its_source(site):
    source = write_model(site.work / "anywhere/tiny")
    site.pull(source, "--to", "scratch")
    shutil.rmtree(site.scratch / ".stage")
    write_model(source, seed=1)

    assert contents(site.pull("tiny", "--to", "scratch")) == contents(source)


@once
def test_with_source_and_manifest_gone_only_a_whole_payload_is_served(site, model):
    item = site.pull(model, "--to", "scratch")
    shutil.rmtree(model)
    purge_state(site, item, empty_folders=True)

    assert site.pull("tiny", "--to", "scratch") == item
    (item / "config.json").unlink()
    site.run("pull", "tiny", "--to", "scratch", code=4)


@pytest.mark.parametrize("is_purged", [False, True])
@once
def test_rm_frees_a_name_on_a_purged_tier(site, model, is_purged):
    item = site.pull(model, "--to", "scratch")
    if is_purged:
        purge_state(site, item, empty_folders=True)
        shutil.rmtree(item)

    site.run("rm", item, "--now", "--force")

    assert site.pull(write_model(model, seed=1), "--to", "scratch") == item
