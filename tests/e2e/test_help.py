"""The help, the short flags, and what a mistyped name or option is told."""

import re

import pytest

from support.hub import add_snapshot
from support.lifecycle import write_saves
from support.matrix import once
from support.samples import write_model
from support.trees import names

pytestmark = once


def remedy_of(result):
    error, remedy = result.err.splitlines()
    assert error.startswith("stage: error: ")
    return remedy.removeprefix("stage: next: ")


def test_the_overview_groups_the_commands_and_begins_with_those_of_a_job(site):
    overview = site.run("--help", engine="").out

    groups = re.findall(r"^(\w.*):\n((?:  \w.*\n)+)", overview, re.M)
    assert [line.split()[0] for line in groups[0][1].splitlines()] == ["pull", "latest", "promote"]
    assert len(groups) > 5
    assert site.run("help", engine="").out == overview


def test_help_command_is_the_commands_own_help(site):
    own = site.run("sweep", "--help", engine="").out

    assert "Usage: stage sweep" in own
    assert site.run("help", "sweep", engine="").out == own
    assert remedy_of(site.run("help", "sweap", engine="", code=2)) == "did you mean 'sweep'?"


def test_the_short_flags_are_the_long_ones(site, model):
    assert site.run("pull", "-n", model).out == site.run("pull", "--dry-run", model).out
    assert site.json("pull", model, "-nq")["dry_run"]
    assert names(site.pulled) == []
    assert site.run("pull", model, "-q").err == ""
    assert len(site.run("pull", model, "-v").err) > len(site.run("pull", model).err) > 0


def test_a_commands_flag_before_the_command_is_told_where_it_goes(site):
    assert remedy_of(site.run("-n", "sweep", engine="", code=2)) == "put it after 'sweep'"


def test_a_short_flag_is_never_taken_for_a_lost_value(site, model):
    assert "--as has no value" in site.run("pull", model, "--as", "-n", code=2).err
    assert names(site.pulled) == []


def test_the_words_of_a_watched_command_stay_as_they_are(site, run):
    result = site.run("watch", run, "--", "/usr/bin/printf", "%s,", "-n", "help", "-v", code=3)

    assert result.out == "-n,help,-v,"


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["pull", "a", "--dryrun"], "did you mean '--dry-run'?"),
        (["track", "a", "--keep-lats=3"], "did you mean '--keep-last'?"),
        (
            ["track", "a", "--keep"],
            "did you mean '--keep-last' or '--keep-best' or '--keep-every'?",
        ),
        (["ls", "-n"], "see its options with: stage help ls"),
        (["copy", "a"], "write it like: stage copy work:datasets/c4 scratch:c4"),
        (["pull", "wrok:a"], "did you mean 'work'? For a path, write ./wrok:a"),
    ],
)
def test_wrong_usage_is_told_what_was_likely_meant(site, words, remedy):
    assert remedy_of(site.run(*words, code=2)) == remedy


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("pull Lama-3.3-70B-Instruct", "Llama-3.3-70B-Instruct"),
        ("pull llama-3.3-70b-instruct", "Llama-3.3-70B-Instruct"),
        ("pull llama", "Llama-3.3-70B-Instruct"),
        ("pull work:models/gtp2/", "work:models/gpt2/"),
        ("pull work:modles/gpt2", "work:models/gpt2"),
        ("pull hf:org/tyni", "hf:org/tiny"),
        ("latest scratch:runs/ft-lr", "scratch:runs/ft-lr3"),
        ("latest ft-lr3", "scratch:runs/ft-lr3"),
        ("promote ft-lr3", "scratch:runs/ft-lr3"),
        ("ls scratch:run/ft-lr3", "scratch:runs/ft-lr3"),
        ("pull zebra", None),
        ("pull work:modles/zebra", None),
        ("latest scratch:runs/ft-lr3 --step 7", None),
    ],
)
def test_a_name_that_is_not_found_gets_the_nearest(site, words, meant):
    write_model(site.work / "models/Llama-3.3-70B-Instruct")
    write_model(site.work / "models/gpt2")
    add_snapshot(site.home / "cache/huggingface/hub", "org/tiny", site.work / "models/gpt2")
    write_saves(site.scratch / "runs/ft-lr3", 100)
    site.run("track", "scratch:runs")

    remedy = remedy_of(site.run(*words.split(), code=3))

    assert re.findall(r"did you mean (.*?)\?", remedy) == ([f"'{meant}'"] if meant else [])


def test_where_a_name_was_looked_for_is_a_detail(site):
    folder = str(site.work / "models")

    assert folder not in site.run("pull", "zebra", code=3).err
    assert folder in site.json("pull", "zebra", code=3)["error"]["detail"]


def test_a_mistyped_path_is_not_taken_for_a_repository_of_the_hub(site):
    write_model(site.outside / "models/quick")

    result = site.run("pull", "models/quik", code=3)

    assert remedy_of(result) == "did you mean 'models/quick'?"
    assert "Hugging Face" not in result.err


@pytest.mark.parametrize("command", ["ls", "show", "pin", "latest", "promote", "pull"])
def test_a_checkpoint_in_the_trash_is_said_to_be_there(site, run, command):
    dropped, _ = write_saves(run, 100, 200, days=1)
    site.run("track", run, "--keep-last", "1")
    site.run("sweep")

    remedy = remedy_of(site.run(command, dropped, code=3))

    assert remedy == f"it is in the trash; bring it back with: stage restore {dropped}"
    assert "the trash has" in remedy_of(site.run("promote", run, "--step", "100", code=3))


def test_an_unfinished_checkpoint_given_for_its_run_never_starts_the_run_over(site, run):
    _, unfinished = write_saves(run, 100, 200)
    (unfinished / "trainer_state.json").unlink()

    result = site.run("latest", unfinished, "--allow-none", code=4)

    assert result.err.endswith(f"stage latest {run}\n")


def test_a_new_run_is_said_to_be_new(site):
    run = site.scratch / "runs/new"
    absent = site.run("latest", run, "--allow-none")
    run.mkdir(parents=True)
    empty = site.run("latest", run, "--allow-none")

    assert absent.out == empty.out == ""
    assert f"{run} does not exist yet, so this is a new run" in absent.err
    assert f"{run} has no resumable checkpoint yet, so this is a new run" in empty.err


@pytest.mark.parametrize(("command", "code"), [("restore", 3), ("log", 0)])
@pytest.mark.parametrize("typed", ["chekpoint-100", "scratch:runs/ft/chekpoint-100/"])
def test_a_mistyped_checkpoint_is_found_in_the_trash(site, run, command, code, typed):
    write_saves(run, 100, 200, days=1)
    site.run("track", run, "--keep-last", "1")
    site.run("sweep")

    result = site.run(command, typed, code=code)

    assert "did you mean 'scratch:runs/ft/checkpoint-100', which is in the trash?" in result.err
    assert "did you mean" not in site.run(command, run / "zebra", code=code).err


def test_two_swapped_characters_are_one_slip(site, run):
    write_saves(run, 20, 40, 80, 100, days=1)
    site.run("track", run, "--keep-last", "1")
    site.run("sweep")

    assert "ft/checkpoint-40'" in remedy_of(site.run("restore", "checkpoint-04", code=3))


def test_the_final_model_that_ls_lists_is_explained_when_given_as_a_folder(site, run):
    write_saves(run, 100, days=1)
    assert "final model" not in site.run("promote", run / "final", code=3).err
    write_model(run, seed=7)

    remedy = remedy_of(site.run("promote", run / "final", code=3))

    assert remedy.endswith("no folder of its own; to save it, run: stage promote scratch:runs/ft")
    assert site.promote("scratch:runs/ft").name == "final"


def test_a_copy_of_the_weights_is_told_apart_from_the_whole_copy(site, run):
    (save,) = write_saves(run, 100)
    whole = site.promote(save)

    weights = site.run("promote", save, "--weights-only")

    assert "the earlier one has a different selection of files" in weights.err
    (marked,) = [row for row in site.run("ls").out.splitlines() if "weights only" in row]
    assert marked.endswith(weights.path.name)
    assert "(weights only)" in site.run("show", weights.path).out
    assert "weights only" not in site.run("show", whole).out


def test_a_slash_after_a_name_and_an_unquoted_space_are_named_as_the_cause(site):
    write_model(site.work / "models/gpt2")

    assert remedy_of(site.run("pull", "gpt2/", code=3)).endswith("leave the slash out: gpt2")
    assert "a space needs quotes" in site.run("latest", "runs/my", "ft", code=2).err
