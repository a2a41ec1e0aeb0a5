"""Tiers from the environment, the layers of settings, and `config`."""

import pytest

from support.matrix import once
from support.samples import write
from support.trees import contents, mode, names

pytestmark = once


def in_force(site, *flags, **options):
    return site.json("config", *flags, engine="", **options)["settings"]


def test_with_no_file_the_tiers_come_from_the_environment(site):
    settings = in_force(site)

    variables = {"home": "HOME", "work": "WORK", "scratch": "SCRATCH", "fast": "FAST"}
    for tier, variable in (variables | {"local": "TMPDIR"}).items():
        assert settings[f"tiers.{tier}.path"]["value"] == str(site.root / tier)
        assert variable in settings[f"tiers.{tier}.path"]["origin"]
    assert settings["tiers.scratch.purge_after"]["value"] == "40d"
    assert ["tiers.work.path", str(site.work)] in [
        row.split()[:2] for row in site.run("config").lines
    ]


def test_cinecas_variable_stands_in_for_scratch(site, model):
    variables = {"SCRATCH": None, "CINECA_SCRATCH": site.scratch}

    assert site.pull(model, "--to", "scratch", env=variables).parent.parent == site.scratch


def test_without_fast_pull_uses_scratch_and_says_so(site, model):
    result = site.run("pull", model, env={"FAST": None})

    assert result.path == site.scratch / "pretrained_models/tiny"
    assert "fast" in result.err.lower()


def test_the_settings_choose_where_pull_and_promote_go(site, model):
    site.configure(pull_to="work", promote_to="fast")

    assert site.pull(model) == site.work / "pretrained_models/tiny"
    assert site.promote(model).is_relative_to(site.fast / "checkpoints")


def test_a_sites_profile_chooses_where_pull_and_promote_go(site, model):
    site.configure(site="odin", tiers={"odin": {"path": site.outside}})

    assert site.pull(model) == site.outside / "pretrained_models/tiny"
    assert site.promote(model).is_relative_to(site.outside / "checkpoints")


@pytest.mark.parametrize("value", [None, "", "relative"])
def test_an_absent_tier_is_an_error_that_names_its_variable_only_when_needed(site, model, value):
    for words in (["promote", model], ["pull", "work:models/tiny"]):
        assert "WORK" in site.run(*words, env={"WORK": value}, code=2).err

    assert names(site.outside) == []
    assert contents(site.pull(model, env={"WORK": value})) == contents(model)


def test_a_tier_that_is_not_mounted_is_not_created(site, model):
    result = site.run("pull", model, env={"FAST": site.root / "unmounted"}, code=None)

    assert result.code in (2, 3)
    assert str(site.root / "unmounted") in result.err
    assert not (site.root / "unmounted").exists()


def test_later_layers_win_key_by_key_and_each_names_its_origin(site):
    project = write(site.work / "stage.yaml", "names: {a: 'work:1', b: 'work:1', c: 'work:1'}\n")
    user = site.configure(names={"b": "work:2", "c": "work:2"}, jobs=2)
    named = write(site.home / "named.yaml", "jobs: 3\nnames:\n  c: work:3\n")

    settings = in_force(site, "--jobs", "4", env={"STAGE_CONFIG": named})

    expected = {
        "names.a": ("work:1", project),
        "names.b": ("work:2", user),
        "names.c": ("work:3", f"{named}:3"),
        "jobs": ("4", "--jobs"),
    }
    for key, (value, origin) in expected.items():
        assert settings[key]["value"] == value
        assert str(origin) in settings[key]["origin"]
    flagged = in_force(site, "--config", user, env={"STAGE_CONFIG": named})
    assert flagged["jobs"]["value"] == "2"


def test_the_settings_choose_the_engine_and_add_a_tier(site, model):
    site.configure(engine="threads", tiers={"team": {"path": "$HOME/../outside", "shared": True}})

    report = site.json("pull", model, "--to", "team", engine="")

    assert report["engine"] == "threads"
    assert report["path"] == str(site.outside / "pretrained_models/tiny")
    assert mode(site.outside / "pretrained_models/tiny") == 0o2750


def test_the_longest_prefix_decides_a_paths_tier(site, model):
    site.fast = site.scratch / "inner"
    site.fast.mkdir()

    site.pull(model)

    ((tier, days_left),) = [(item["tier"], item["days_left"]) for item in site.json("ls")["items"]]
    assert (tier, days_left) == ("fast", None)


@pytest.mark.parametrize(
    "text",
    [
        "tiers: {fast: {path: /tmp}}",
        "tiers: {scratch: {shared: true}}",
        "tiers: {scratch: {purge_after: 1d}}",
        "names: {model: 'home:secret'}",
        "remotes: {mover: {ssh: somewhere.invalid}}",
        "names: [unclosed",
    ],
)
def test_the_projects_file_cannot_move_tiers_add_readers_or_end_jobs(site, text):
    before = in_force(site)
    write(site.work / "stage.yaml", text)

    result = site.run("config", "--json", engine="")

    assert result.json["settings"] == before
    assert "stage.yaml" in result.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("jobs: 2\nengien: threads\n", "engien"),
        ("jobs: 2\nbwlimit: 100Mb/s\n", "100Mb/s"),
        ("jobs: 2\njobs: 3\n", "jobs"),
    ],
)
def test_a_mistake_in_the_users_settings_names_file_line_and_cause(site, model, text, cause):
    path = write(site.configure(), text)

    result = site.run("pull", model, code=2)

    assert f"{path}:2" in result.err
    assert cause in result.err
    assert names(site.fast) == []


def test_a_named_settings_file_must_exist(site):
    assert "absent.yaml" in site.run("config", "--config", "absent.yaml", code=2).err
