"""How a location is looked up."""

import os
import shutil
from pathlib import Path

import pytest

from support.matrix import once
from support.samples import write_checkpoint, write_model
from support.trees import contents, names

pytestmark = once


def source_of(site, location, **options):
    return site.json("pull", location, "--dry-run", **options)["source"]


def test_a_bare_name_is_found_as_a_path_and_in_each_tiers_model_folders(site):
    folders = [site.outside]
    for tier in (site.home, site.work, site.scratch, site.local):
        folders += [tier / "models", tier / "pretrained_models"]

    for number, folder in enumerate(folders):
        source = write_model(folder / f"m{number}")
        assert source_of(site, source.name) == str(source)


def test_paths_may_be_spelled_in_many_ways(site, model):
    spellings = [f"{model}/", f"{model}/.", "work:models/tiny", "../work/models//tiny"]
    for spelling in spellings:
        assert source_of(site, spelling) == str(model)
    assert site.pull(".", cwd=model) == site.pulled / "tiny"


def test_pull_model_and_promote_ckpt_work_as_typed(site, model):
    checkpoint = write_checkpoint(site.scratch / "runs/ft", 500)
    site.configure(names={"model": "work:models/tiny", "ckpt": checkpoint})

    item = site.pull("model")

    assert contents(item) == contents(model)
    assert contents(site.promote("ckpt")) == contents(checkpoint)
    assert site.pull("model", "tiny") == site.pull("model") == item
    assert site.json("verify", "model")["item"] == str(item)


def test_a_source_may_be_named_like_a_command_a_flag_or_a_list(site):
    for name in ("copy", "model", "a b", "[x]", "[a,b]", "{}", "%%", "++", "v1@2", "a:b"):
        source = write_model(site.outside / name)
        assert source_of(site, name) == str(source), name
    source = write_model(site.outside / "-x")
    assert site.pull("--", "-x") == site.pulled / "-x"


def test_an_items_name_may_hold_any_byte(site):
    source = write_model(site.work / "models" / os.fsdecode(b"a \xff\t%41\n\\z"))

    item = site.pull(source.name)

    assert item == site.pulled / source.name
    assert site.json("pull", source.name)["path"] == str(item)
    assert [entry["path"] for entry in site.json("ls")["items"]] == [str(item)]


def test_a_miss_says_where_it_looked(site):
    result = site.run("pull", "nothing", "--verbose", code=3)

    assert result.out == ""
    for place in ("nothing", "'names'", site.outside, site.work / "models", site.pulled):
        assert str(place) in result.err


def test_unrelated_matches_are_all_listed(site, model):
    other = write_model(site.outside / "tiny", seed=1)

    result = site.run("pull", "tiny", code=2)

    assert str(model) in result.err
    assert str(other) in result.err
    assert names(site.pulled) == []
    assert source_of(site, "./tiny") == str(other)


def test_an_item_its_versions_and_its_source_are_one_match(site):
    source = write_model(site.scratch / "anywhere/tiny")
    first = site.pull(source)
    write_model(source, seed=1)

    second = site.pull("tiny")

    assert contents(second) == contents(source) != contents(first)
    assert site.json("verify", "tiny")["item"] == str(second)
    write_model(source, seed=2)
    assert site.pull(second.name) == second
    site.run("pull", "tiny@" + "0" * len(second.name.partition("@")[2]), code=3)
    shutil.rmtree(source)
    assert contents(site.copy("tiny", site.home / "copy")) == contents(second)


def test_two_sources_with_one_name_never_share_a_path(site, model):
    other = write_model(site.scratch / "tiny", seed=1)

    items = [site.pull(model), site.pull(other)]

    assert [contents(item) for item in items] == [contents(model), contents(other)]
    site.run("pull", "tiny", code=2)


@pytest.mark.parametrize("flag", [[], ["--to"]], ids=["source", "destination"])
def test_a_misspelt_tier_is_wrong_usage(site, model, flag):
    words = [model, *flag, "scrach"] if flag else ["scrach:tiny"]

    assert "scrach" in site.run("pull", *words, code=2).err
    assert names(site.outside) == []


@pytest.mark.parametrize("to", [[], ["--to", "work:models"]], ids=["usual", "models"])
def test_a_promoted_name_stands_for_what_was_promoted(site, to):
    source = write_model(site.scratch / "out/final")
    released = contents(site.promote(source, "--as", "chat", *to))
    write_model(source, seed=1)

    item = site.pull("chat")

    assert contents(item) == released
    assert site.pull("chat") == item == site.pulled / "chat"
    assert contents(site.copy("chat", site.home / "copy")) == released
    assert contents(site.promote("chat", "--to", "home:kept")) == released


@pytest.mark.parametrize("to", [[], ["--to", "work:models"]], ids=["usual", "models"])
def test_a_name_stands_for_its_newest_promote(site, to):
    first, second = (write_model(site.scratch / f"run{n}/final", seed=n) for n in (1, 2))

    for source in (first, second, first):
        site.promote(source, "--as", "chat", *to)
        assert contents(Path(site.json("verify", "chat")["item"])) == contents(source)
        assert contents(site.pull("chat")) == contents(source)


def test_the_checkpoints_of_two_runs_do_not_share_a_name(site):
    for seed, run in enumerate(("a", "b")):
        site.promote(write_checkpoint(site.scratch / run, 500, seed=seed))

    site.run("pull", "checkpoint-500", code=2)


def test_a_source_that_goes_by_a_promoted_name_can_be_promoted_again(site):
    source = write_model(site.scratch / "models/chat")
    released = contents(site.promote("chat"))
    write_model(source, seed=1)

    result = site.run("pull", "chat")

    assert contents(result.path) == released
    assert str(source) in result.err
    assert contents(site.promote("chat")) == contents(source) == contents(site.pull("chat"))


@pytest.mark.system
def test_a_teammates_job_keeps_the_promote_that_it_first_pulled(team):
    ann, bob = team.ann, team.bob
    source = ann.own(write_model(ann.work / "out/final"))
    released = contents(ann.promote(source, "--as", "chat", "--to", "work:models"))
    write_model(source, seed=1)

    first = bob.pull("chat", env={"SLURM_JOB_ID": "7"})
    ann.promote(source, "--as", "chat", "--to", "work:models")

    assert contents(first) == released
    assert bob.pull("chat", env={"SLURM_JOB_ID": "7"}) == first
    assert contents(bob.pull("chat")) == contents(source)


def test_a_teammate_does_not_take_over_a_promoted_name(team):
    for seed, user in enumerate((team.ann, team.bob)):
        source = user.own(write_model(user.scratch / "out", seed=seed))
        user.promote(source, "--as", "chat", "--to", "work:models")

    assert "could mean any of" in team.ann.run("pull", "chat", code=2).err


@pytest.mark.parametrize("command", ["pin", "unpin", "rm", "share"])
@pytest.mark.parametrize("copying", ["promote", "pull"])
def test_a_change_does_not_go_to_the_copy_of_what_is_in_the_current_folder(site, command, copying):
    run = site.scratch / "runs/ft"
    save = write_checkpoint(run, 100)
    copy = site.run(copying, save).path

    refusal = site.run(command, save.name, cwd=run, code=2).err

    assert str(copy) in refusal
    assert "write ./checkpoint-100 for the one here" in refusal
    assert contents(copy) == contents(save)


def test_a_name_may_be_pinned_where_the_current_folder_leaves_no_doubt(site):
    run = site.scratch / "runs/ft"
    save = write_checkpoint(run, 100)
    assert site.json("pin", save.name, cwd=run)["path"] == str(save)

    copy = site.promote(save)
    (site.outside / save.name).symlink_to(copy)

    assert site.json("pin", "./checkpoint-100", cwd=run)["path"] == str(save)
    for folder in (site.home, copy.parent, site.outside):
        assert site.json("pin", save.name, cwd=folder)["path"] == str(copy)
