"""Input as people type it gives the result of the clean form, or a message that names the cause."""

import pytest

from support.hub import add_snapshot
from support.matrix import once
from support.samples import write, write_checkpoint
from support.trees import contents, names, stamps

pytestmark = once

SETTINGS = """\
tiers:
  fast:
    path: $FAST
    budget: 800GiB
  scratch:
    purge_after: 40d
  archive:
    path: $HOME/archive
    budget: 1500GB
names:
  model: work:models/tiny
"""

SPELLINGS = {
    "fast:": "Fast:",
    "$FAST": "${FAST}/",
    "$HOME/archive": "~/archive//",
    "800GiB": "800g",
    "1500GB": "1.5 tb",
    "purge_after: 40d": "PURGE_AFTER:\t40 Days",
    "work:models/tiny": "WORK:models/tiny/",
    "  ": "\t",
    "\n": "\r\n",
}


def values(site, *flags, **options):
    settings = site.json("config", *flags, engine="", **options)["settings"]
    return {key: setting["value"] for key, setting in settings.items()}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_settings_file_from_another_editor_gives_the_same_settings(site, encoding):
    path, text = write(site.configure(), SETTINGS), SETTINGS
    clean = values(site)
    for usual, other in SPELLINGS.items():
        text = text.replace(usual, other)

    write(path, text.encode(encoding))

    assert values(site) == clean
    assert clean["tiers.archive.path"] == str(site.home / "archive")


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("800GiB", "1,500G", ":4: tiers.fast.budget: '1,500G' is not a size: a comma"),
        ("800GiB", "1.500G", ":4: tiers.fast.budget: in '1.500G', the point could mark thousands"),
        ("40d", "40m", ":6: tiers.scratch.purge_after: '40m' could mean minutes or months"),
        ("purge_after", "purge_afer", ":6: unknown key 'purge_afer'\nstage: next: did you mean 'p"),
    ],
)
def test_a_setting_with_two_readings_or_a_slip_is_named_with_its_line(site, clean, typed, message):
    path = write(site.configure(), SETTINGS.replace(clean, typed))

    assert f"{path}{message}" in site.run("config", code=2).err


def test_flags_take_the_spellings_of_the_settings(site, run):
    typed = ["--engine", "Threads", "--jobs", " 4 ", "--bwlimit", "1.5 gib/S"]
    assert values(site, *typed) == values(site, "--engine=threads", "--jobs=4", "--bwlimit=1536M")

    rules = ["--max-size", "1.5 tb", "--keep-within", "40 Days", "--keep-every", "10_000"]
    tracked = site.json("track", run, *rules, "--mode", "MIN", "--compress=Zstd")

    expected = {"max_size": 1500 * 10**9, "keep_within": 40 * 86400, "keep_every": 10000}
    assert tracked.items() >= (expected | {"mode": "min", "packing": "zstd"}).items()


@pytest.mark.parametrize("interval", ["0.2s", "200 MS", "0.5 hours"])
def test_an_interval_may_have_a_fraction(site, run, interval):
    save = write_checkpoint(run, 1)

    site.run("watch", run, "--interval", interval, "--", "true")

    assert contents(site.promoted / "ft/checkpoint-1") == contents(save)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["track", "--max-size", "1,500G"], "comma"),
        (["track", "--max-size", "1.500G"], "thousands"),
        (["track", "--max-size", "800 "], "no unit"),
        (["track", "--keep-within", "40m"], "minutes or months"),
        (["track", "--keep-last", "1.000"], "decimal point"),
        (["promote", "--step", "1,000"], "comma"),
        (["promote", "--bwlimit", "100Mb/s"], "bits or bytes"),
        (["promote", "--to", "work/"], "the tier or a new folder"),
        (["promote", "--to", "work:"], "empty path"),
        (["promote", "--move", "--as", "--dry-run"], "--as has no value"),
        (["promote", "--move", "--exclude=", "--dry-run"], "--exclude is empty"),
        (["watch", "--interval", "1m 500ms", "--", "true"], "'ms'"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_flag_with_two_readings_or_a_lost_value_is_refused(site, run, words, cause):
    write_checkpoint(run, 1)
    before = stamps(site.root)

    assert cause in site.run(words[0], run, *words[1:], code=2).err

    assert stamps(site.root) == before


def test_a_location_may_have_last_slashes_and_a_tier_in_any_case(site, model, run):
    item, save = site.pull(model), write_checkpoint(run, 1)

    for source in (f"{model}/", f"{model}//.", "WORK:models/tiny/", "work:/models//tiny"):
        assert site.pull("Model", source, "--to", "FAST") == item
    assert site.pull(model, "--to", f"{site.pulled}/") == item
    assert site.latest("Scratch:runs/ft/") == save
    assert site.json("track", "scratch:runs/ft/")["path"] == str(run)
    site.run("untrack", f"{run}//")
    site.run("rm", f"{item}/", "--force")
    assert not item.exists()


def test_a_repository_may_have_a_last_slash_and_its_prefix_in_any_case(site, model):
    add_snapshot(site.home / "cache/huggingface/hub", "org/tiny", model)

    assert site.pull("HF:org/tiny/") == site.pull("hf:org/tiny")


def test_a_tilde_that_the_shell_left_is_the_home(site, model):
    write(site.home / "other.yaml", "jobs: 3\n")

    assert site.copy(model, "~/copy", "--log-file=~/log") == site.home / "copy"
    assert site.pull("~/copy/", "--to=~") == site.home / "copy"
    assert values(site, "--config=~/other.yaml")["jobs"] == "3"
    assert values(site, env={"STAGE_CONFIG": "~/other.yaml"})["jobs"] == "3"

    assert "copied" in (site.home / "log").read_text()
    assert names(site.outside) == []


def test_a_tilde_beside_a_folder_of_that_name_has_two_readings(site):
    save = write_checkpoint(site.outside / "~/ft", 1)

    assert "./~/ft" in site.run("latest", "~/ft", "--allow-none", code=2).err
    assert site.latest("./~/ft") == save


def test_the_top_of_a_tier_must_be_written_out(site, run):
    write_checkpoint(run, 1)

    assert "'scratch:.'" in site.run("track", "scratch:", "--keep-last", "1", code=2).err

    assert site.json("track", "scratch:.")["path"] == str(site.scratch)
    assert site.json("ls", "scratch:")["items"] == []


def test_a_path_whose_variable_is_unset_is_no_new_run(site):
    assert "empty path" in site.run("latest", "/", "--allow-none", "--json", code=2).err

    result = site.run("latest", f"/{site.root.name}/runs/ft", "--allow-none", code=4)

    assert "unset" in result.err


@pytest.mark.parametrize("value", ["", " "])
def test_an_empty_variable_is_never_the_current_folder(site, model, value):
    for variable in site.environment().keys() - {"XDG_STATE_HOME", "FAST"}:
        assert contents(site.pull(model, env={variable: value})) == contents(model)
    assert "$HOME" in site.run("copy", model, "~/copy", env={"HOME": value}, code=2).err
    assert "$FAST" in site.run("pull", model, "--to", "fast", env={"FAST": value}, code=2).err
    site.run("track", site.scratch / "runs", env={"XDG_STATE_HOME": value})

    assert values(site, env={"STAGE_CONFIG": ""}) == values(site)
    assert names(site.outside) == []
    assert names(site.home / ".local/state") == ["stage"]
