"""Files that are added to an item, and what Python compiles."""

import shutil

import pytest

from support.matrix import once
from support.runs import write_lightning
from support.samples import write, write_checkpoint, write_files, write_torch_zip
from support.trees import age, contents, names

pytestmark = once

COMPILED = "__pycache__/modeling.cpython-312.pyc"


def test_a_result_in_the_only_copy_stops_no_command(site):
    run = site.scratch / "runs/ft"
    age(write_checkpoint(run, 100), 45)
    item = site.promote(run)
    promoted = contents(item)
    write(item / "eval_results.json")
    assert site.promote(run) == item
    shutil.rmtree(run)

    assert site.latest(run) == item
    assert site.json("ls", item)["items"][0]["state"] == "complete"
    assert site.json("verify", item)["added"] == ["eval_results.json"]
    assert "edited" not in site.run("sweep", "--scrub").err
    assert contents(site.pull(item)) == promoted
    assert contents(site.copy(item, site.home / "copy")) == contents(item) != promoted


def test_one_copy_serves_jobs_whose_loader_writes_a_cache(site):
    source = write_files(site.work / "corpus", "a.dat")

    for job in "123":
        item = site.pull(source, env={"SLURM_JOB_ID": job})
        write(item / f"index-cache/{job}_doc_idx.npy")
        write(site.copy(source, site.scratch / "corpus") / f"cache-{job}.arrow")

    assert names(site.pulled) == ["corpus"]


def test_a_sources_new_file_is_a_new_version_whatever_it_is(site, model):
    first = site.pull(model)
    write(model / "eval_results.json")

    assert contents(site.pull(model)) == contents(model) != contents(first)


def test_moving_an_item_keeps_what_was_added_to_it(site, model):
    item = site.promote(model, "--to", "scratch")
    write(item / "eval_results.json")
    before = contents(item)

    assert contents(site.promote(item, "--move")) == before


@pytest.mark.system
def test_a_private_cache_does_not_keep_a_teammate_from_the_item(team, model):
    item = team.ann.pull(model)
    team.ann.own(write(item / "cache/index").parent).chmod(0o700)

    assert team.bob.pull(model) == item
    assert contents(team.bob.pull(item, "--to", "scratch")) == contents(model)


def test_what_python_compiles_makes_no_new_version(site, model):
    write(model / "modeling.py")
    item = site.pull(model)

    for text in ("one", "another"):
        write(model / COMPILED, text)
        write(item / COMPILED, text * 2)
        assert site.pull(model) == item
        assert site.json("verify", item)["extra"] == []
    shutil.rmtree(item)
    assert site.pull(model) == item


@pytest.mark.parametrize("change", [write, lambda path: shutil.rmtree(path.parent)])
def test_compiled_files_that_a_manifest_lists_may_change(site, model, change):
    write(model / COMPILED, "first")
    item = site.copy(model, site.scratch / "tiny")
    assert contents(item) == contents(model)

    change(item / COMPILED)

    site.run("verify", item)
    assert site.copy(model, item) == item
    assert names(site.pull(item)) == [".stage", "config.json", "model.safetensors"]


def test_a_users_file_among_the_compiled_ones_is_content(site, model):
    write(model / "__pycache__/notes.txt")

    assert contents(site.pull(model)) == contents(model)


@pytest.mark.parametrize(("added", "code"), [(COMPILED, 0), ("eval_results.json", 5)])
def test_only_what_python_compiles_goes_with_an_evicted_item(site, added, code):
    site.configure(tiers={"fast": {"budget": "150KiB"}})
    item = site.pull(write_files(site.work / "first", "a.dat", size=100 << 10))
    shutil.rmtree(site.fast / ".stage/holds")
    write(item / added)

    site.run("pull", write_files(site.work / "next", "b.dat", size=100 << 10), code=code)

    assert (item / added).exists() == (code != 0)


def test_promoting_an_item_with_additions_makes_no_new_version(site, model):
    item = site.promote(model, "--to", "scratch")
    kept = site.promote(item)
    write(item / "eval_results.json")

    assert site.promote(item) == kept


def test_weights_beside_a_checkpoint_of_one_file_change_nothing(site, run):
    age(write_lightning(run / "step=100.ckpt", 100), 45)
    copy = site.promote(run)
    shutil.rmtree(run)
    write_torch_zip(copy.parent / "pytorch_model.bin")

    assert site.latest(run) == copy
