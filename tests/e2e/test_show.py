"""`show`: what something is, where it came from, and what the next sweep will do with it."""

import shutil

import pytest

from support.hub import add_snapshot
from support.lifecycle import (
    DUE_DAYS,
    limit_work,
    pull_unleased,
    sweep,
    write_data,
    write_saves,
)
from support.matrix import once
from support.runs import write_adapter, write_evaluated
from support.samples import write_checkpoint, write_json, write_model
from support.site import ANN
from support.teamwork import fast_budget, release, rewrite_record, write_course
from support.trees import stamps, total_bytes, wait_for_a_later_time, walk

pytestmark = once

JOB = {"SLURM_JOB_ID": "7"}


@pytest.fixture
def code(site):
    """A git repository."""
    site.spawn("git", "init", "--quiet", site.home / "code").wait()
    return site.home / "code"


def commit(site, code):
    git = ("git", "-C", code, "-c", "user.name=Ann", "-c", "user.email=ann@example.org")
    site.spawn(*git, "commit", "--quiet", "--allow-empty", "--message", "Work").wait()
    return site.spawn(*git, "rev-parse", "HEAD").wait().lines[0]


def inputs(shown):
    return [one["path"] for one in shown["inputs"]]


def test_an_item_tells_of_its_source_job_inputs_and_commit(site, model, run, code):
    first = commit(site, code)
    in_job = {"env": JOB, "cwd": code}
    data = write_data(site.work / "data/corpus")
    pulled = [site.pull("tiny", **in_job), site.pull(data, **in_job)]
    site.pull(write_data(site.work / "data/other"), env={"SLURM_JOB_ID": "8"})
    save = write_evaluated(run, 5, eval_loss=0.25)
    commit(site, code)  # The code is edited while the job runs.
    item = site.promote(run, **in_job)

    shown = site.json("show", item)
    text = site.run("show", item).out

    assert (shown["path"], shown["kind"], shown["state"]) == (str(item), "promote", "complete")
    assert (shown["source"], shown["job"], shown["step"]) == (str(save), "7", 5)
    assert (shown["metrics"]["eval_loss"], shown["bytes_total"]) == (0.25, total_bytes(save))
    assert (shown["commit"], shown["commit_folder"]) == (first, str(code))
    assert [(one["path"], one["source"], one["name"]) for one in shown["inputs"]] == [
        (str(pulled[0]), str(model), "tiny"),
        (str(pulled[1]), str(data), str(data)),
    ]
    for fact in first, "eval_loss=0.25", "fast:pretrained_models/tiny, from work:models/tiny":
        assert fact in text


@pytest.mark.parametrize("later", [{}, {"SLURM_JOB_ID": "9"}], ids=["no-job", "another-job"])
def test_a_checkpoint_that_is_promoted_later_has_its_own_jobs_facts(site, model, run, code, later):
    first = commit(site, code)
    job = JOB | {"SLURM_SUBMIT_DIR": code}
    base = site.pull(model, env=job)
    site.run("latest", run, "--allow-none", env=job)
    save = write_checkpoint(run, 1)
    commit(site, code)
    site.pull(write_data(site.work / "unrelated"), env=later, cwd=code)

    item = site.promote(run, env=later, cwd=code)

    for path in save, item:
        shown = site.json("show", path)
        assert (shown["job"], shown["commit"], inputs(shown)) == ("7", first, [str(base)])


def test_outside_a_job_there_are_no_inputs_and_outside_git_no_commit(site, model, run, code):
    site.pull(model)
    write_saves(run, 1, 2, 3)
    no_commit_yet = site.promote(run, "--step", "1", cwd=code)
    head = commit(site, code)
    items = [no_commit_yet, site.promote(run, "--step", "2"), site.promote(run, cwd=code)]

    shown = [site.json("show", item) for item in items]

    assert [one["commit"] for one in shown] == [None, None, head]
    assert [(one["job"], one["inputs"]) for one in shown] == [(None, [])] * 3


def test_the_origin_reaches_a_teammate_through_copies_and_outlives_the_run(team):
    ann, bob = team.ann, team.bob
    base = ann.pull(write_model(ann.work / "models/base"), env=JOB)
    save = write_checkpoint(ann.scratch / "ft", 1)
    item = ann.promote(ann.own(save.parent), "--tag", "chat@prod", env=JOB)
    shutil.rmtree(save.parent)

    shown = bob.json("show", bob.pull("chat@prod", env={"SLURM_JOB_ID": "8"}))

    assert (shown["source"], shown["origin"]) == (str(item), str(save))
    assert (shown["user"], shown["job"], inputs(shown)) == (str(ANN.uid), "7", [str(base)])


def test_no_secret_is_stored(site, model, run, code):
    secret = "hf_NotARealToken0123456789"
    commit(site, code)
    remote = f"https://ann:{secret}@git.invalid/code"
    site.spawn("git", "-C", code, "remote", "add", "origin", remote).wait()
    env = JOB | dict.fromkeys(["HF_TOKEN", "WANDB_API_KEY", "SLURM_JWT", "GIT_TOKEN"], secret)
    site.pull(model, env=env, cwd=code)
    write_checkpoint(run, 1)
    command = ("--on-promote", f"true {secret}", "--", "true", f"--token={secret}")
    site.run("watch", run, *command, env=env, cwd=code)
    site.promote(run, env=env, cwd=code)

    shown = site.run("show", site.promoted / "ft/checkpoint-1", "--json")

    assert shown.json["commit"]
    assert secret not in shown.out
    stored = [path for path in walk(site.root) if path.is_file() and path != code / ".git/config"]
    assert [path for path in stored if secret.encode() in path.read_bytes()] == []


def test_a_model_lists_what_was_trained_from_it(site, model):
    other = write_model(site.work / "models/other", seed=1)
    base = site.pull(model, env=JOB)
    tuned = site.promote(write_checkpoint(site.scratch / "tuned", 1), env=JOB)
    site.promote(write_checkpoint(site.scratch / "unrelated", 2), env={"SLURM_JOB_ID": "8"})
    lora = write_adapter(site.scratch / "lora")
    config = {"peft_type": "LORA", "base_model_name_or_path": str(base)}
    write_json(lora / "adapter_config.json", config)
    adapter = site.promote(lora)

    for location in base, model, "tiny":
        trained = {one["path"] for one in site.json("show", location)["trained"]}
        assert trained == {str(tuned), str(adapter)}, location
    assert site.json("show", other)["trained"] == []
    assert site.json("show", adapter)["base_model"] == str(base)


def test_copies_tags_pins_and_leases_are_listed(team):
    ann, bob = team.ann, team.bob
    item = release(ann, "model", "--tag", "chat@prod", "--tag", "chat@v1")
    copy = bob.pull(item)
    bob.run("pin", copy)

    shown = ann.json("show", "chat@prod")
    holds = " ".join(ann.json("show", copy)["holds"])

    assert (shown["path"], shown["copies"]) == (str(item), [str(copy)])
    assert shown["tags"] == ["chat@prod", "chat@v1"]
    assert "pinned" in holds
    assert "in use by" in holds


def test_a_run_a_checkpoint_and_plain_data_are_described_and_left_alone(site, run):
    saves = write_course(run, 0.3, 0.4)
    data = write_data(site.outside / "data")
    before = stamps(site.scratch)

    shown = [site.json("show", path) for path in (run, saves[0], data)]

    assert [(one["kind"], one["step"]) for one in shown] == [
        ("run", 2),
        ("checkpoint", 1),
        ("data", None),
    ]
    assert stamps(site.scratch) == before


def forecasts(site, paths):
    return {path: site.json("show", path)["next_sweep"] for path in paths}


def test_the_next_sweep_is_what_a_dry_run_plans(site, run):
    saves = write_saves(run, 1, days=DUE_DAYS + 1)
    site.run("watch", run, "--", "true")
    saves += write_saves(run, 2, 3, 4, days=DUE_DAYS)
    site.run("track", run, "--keep-last", "1")
    site.run("pin", saves[1])
    spare, kept = (pull_unleased(site, write_data(site.work / name)) for name in "ab")
    site.configure(tiers=fast_budget(1))
    paths = [*saves, site.promoted / "ft/checkpoint-1", spare, kept]

    told = {path: one["action"] for path, one in forecasts(site, paths).items()}

    planned = {path: action for action, path in sweep(site, "--dry-run")}
    assert told == {path: planned.get(path, "keep") for path in paths}
    assert {"keep", "rescue", "evict"} < set(told.values())


def test_the_next_sweep_says_why_something_stays_or_is_in_danger(site, run):
    (due,) = write_saves(run, 1, days=DUE_DAYS)
    pinned, _ = write_saves(site.scratch / "ruled", 1, 2)
    (untracked,) = write_saves(site.scratch / "untracked", 1, days=DUE_DAYS)
    site.run("track", run)
    site.run("track", pinned.parent, "--keep-last", "1")
    site.run("pin", pinned)
    limit_work(site, "1M", "1M")

    told = forecasts(site, [due, pinned, untracked])

    assert [one["action"] for one in told.values()] == ["fail", "keep", "keep"]
    assert "pinned" in told[pinned]["reason"]
    assert "purge" in told[untracked]["reason"]


def test_a_teammates_bad_manifest_neither_stops_show_nor_reaches_the_terminal(team):
    ann, bob = team.ann, team.bob
    base = ann.pull(write_model(ann.work / "models/base"), env=JOB)
    good = release(ann, "good")
    bad, loud = release(bob, "bad"), release(bob, "loud")
    origin = {"source": "/x", "user": "\x1b[2Jann"}
    used = [{"path": str(base), "source": "/\x1b[2J", "name": ""}]
    rewrite_record(bob, bad / ".stage/manifest.jsonl", origin=origin, inputs=[7])
    rewrite_record(bob, loud / ".stage/manifest.jsonl", origin=origin, inputs=used)

    assert ann.json("show", base)["trained"] == [{"path": str(loud)}]
    assert ann.json("show", good)["state"] == "complete"
    text = ann.run("show", loud).out
    assert "\x1b" not in text
    assert "\\x1b[2Jann" in text


def test_a_resumed_run_keeps_the_inputs_of_its_first_job(site, model, run):
    base = site.pull(model, env=JOB)
    site.run("latest", run, "--allow-none", env=JOB)
    first = write_checkpoint(run, 1)
    site.latest(run, env={"SLURM_JOB_ID": "8"})
    run.touch()
    wait_for_a_later_time(run)
    write_checkpoint(run, 2)

    shown = site.json("show", site.promote(run))

    assert (shown["job"], inputs(shown)) == ("8", [str(base)])
    assert site.json("show", first)["job"] == "7"


def test_a_model_that_was_overwritten_has_neither_its_old_copies_nor_their_runs(site, model, run):
    copy = site.pull(model, env=JOB)
    site.promote(write_checkpoint(run, 1), env=JOB)
    assert site.json("show", model)["copies"] == [str(copy)]
    write_model(model, seed=9)

    shown = site.json("show", model)

    assert (shown["copies"], shown["trained"]) == ([], [])


def test_a_repository_has_a_size_and_the_adapters_that_name_it(site, spare):
    upstream = write_model(spare / "upstream")
    add_snapshot(site.home / "cache/huggingface/hub", "org/tiny", upstream)
    lora = write_adapter(site.scratch / "lora")
    config = {"peft_type": "LORA", "base_model_name_or_path": "org/tiny"}
    write_json(lora / "adapter_config.json", config)
    adapter = site.promote(lora)

    for location in "hf:org/tiny", site.promote("hf:org/tiny"):
        shown = site.json("show", location)
        assert shown["trained"] == [{"path": str(adapter)}]
        assert shown["bytes_total"] == total_bytes(upstream)
