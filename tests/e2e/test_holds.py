"""Pins and leases, with a real Slurm for the jobs that hold them."""

import shutil

import pytest

from support.lifecycle import (
    DUE_DAYS,
    age_leases,
    steps_in,
    sweep,
    write_data,
    write_program,
    write_saves,
)
from support.matrix import once, twice
from support.runs import write_adapter
from support.samples import write_json
from support.slurm import CLUSTER, slurm
from support.trees import age, names
from support.waiting import wait_until


def crowd(site, **more):
    """Puts `fast` over its budget, so that a sweep evicts all that it may."""
    site.configure(tiers={"fast": {"budget": "1B", **more}})


def write_adapter_of(folder, base):
    write_adapter(folder)
    config = {"peft_type": "LORA", "r": 8, "base_model_name_or_path": str(base)}
    write_json(folder / "adapter_config.json", config)
    return folder


@once
def test_a_pin_keeps_a_checkpoint_or_a_run_until_it_is_taken_back(site, run):
    first, *_ = write_saves(run, 1, 2, 3)
    site.run("track", run, "--keep-last", "1")
    for path in (run, first, first):
        site.run("pin", path)

    assert sweep(site) == []
    assert names(run) == ["checkpoint-1", "checkpoint-2", "checkpoint-3"]
    site.run("unpin", run)
    site.run("sweep")
    assert steps_in(run) == [1, 3]
    site.run("unpin", first)
    site.run("sweep")
    assert steps_in(run) == [3]


@once
def test_a_pin_outlasts_the_purge_of_the_tiers_records(site, run):
    first, _ = write_saves(run, 1, 2)
    site.run("track", run, "--keep-last", "1")
    site.run("pin", first)
    shutil.rmtree(site.scratch / ".stage", ignore_errors=True)

    assert sweep(site) == []


@once
def test_a_pinned_checkpoint_is_not_moved(site, run):
    (save,) = write_saves(run, 1)
    site.run("pin", save)

    assert "pinned" in site.run("promote", save, "--move", code=2).err
    assert save.exists()


@once
def test_a_pin_of_a_path_that_is_not_there_is_refused(site, run):
    write_saves(run, 1)

    site.run("pin", run / "checkpoint-11", code=3)


@once
def test_d9_a_pin_on_a_source_covers_what_was_pulled_from_it(site, model):
    item = site.pull(model)
    site.run("pin", model)
    age_leases(site.fast, days=400)
    crowd(site)

    assert sweep(site, code=5) == []
    site.run("unpin", model)
    assert sweep(site) == [("evict", item)]


@twice
def test_a_teammates_pin_and_lease_hold_the_owners_sweep(team, model):
    item = team.ann.pull(model)
    age_leases(team.ann.fast, days=2)
    assert team.bob.pull(model) == item
    crowd(team.ann)

    assert sweep(team.ann, code=5) == []
    team.ann.run("rm", item, code=2)

    team.bob.run("pin", item, umask=0o077)
    age_leases(team.ann.fast, days=400)
    team.ann.run("unpin", item, code=None)
    assert sweep(team.ann, code=5) == []

    team.bob.run("unpin", item)
    assert sweep(team.ann) == [("evict", item)]


@twice
def test_d6_a_lease_lasts_its_term_and_a_pull_renews_it(site, model):
    item = site.pull(model)
    crowd(site)

    age_leases(site.fast, days=0.9)
    assert sweep(site, code=5) == []
    age_leases(site.fast, days=1.1)
    site.pull(model)
    assert sweep(site, code=5) == []
    age_leases(site.fast, days=1.1)
    assert sweep(site) == [("evict", item)]


@once
def test_d6_latest_leases_what_it_prints(site, run):
    (printed,) = write_saves(run, 1)
    assert site.latest(run) == printed
    write_saves(run, 2, 3)
    site.run("track", run, "--keep-last", "1")

    site.run("sweep")
    assert steps_in(run) == [1, 3]
    age_leases(site.scratch, days=2)
    assert sweep(site) == [("trash", printed)]


@once
@pytest.mark.parametrize("script", [None, "echo down >&2; exit 1", "echo nonsense"])
def test_d6_if_slurm_cannot_be_asked_a_lease_ends_14_days_late(site, model, script):
    if script:
        write_program(site.home / "bin/squeue", script)
    path = {"PATH": site.home / "bin"}
    item = site.pull(model, env=path | {"SLURM_JOB_ID": "7"})
    crowd(site)

    age_leases(site.fast, days=14.9)
    assert sweep(site, code=5, env=path) == []
    age_leases(site.fast, days=15.1)
    assert sweep(site, env=path) == [("evict", item)]


@once
@pytest.mark.system
def test_d6_a_running_or_queued_job_keeps_its_lease_and_an_ended_one_does_not(site, cleanup):
    shell = cleanup.enter_context(slurm()) | {"PATH": "/usr/bin:/bin"}

    def ask(*command):
        return site.spawn(*command, env=shell).wait().out.strip()

    def pull_as(job, name):
        variables = {"SLURM_JOB_ID": job, "SLURM_CLUSTER_NAME": CLUSTER}
        return site.pull(write_data(site.work / name), env=shell | variables)

    script = f"{site.program} pull {write_data(site.work / 'running')} >pulled; exec sleep 600"
    running = ask("sbatch", "--parsable", "--wrap", script)
    queued = ask("sbatch", "--parsable", "--hold", "--partition=hidden", "--wrap", "true")
    pull_as(queued, "queued")
    forgotten = pull_as("999", "forgotten")
    printed = site.outside / "pulled"
    wait_until(lambda: printed.exists() and printed.read_text(), "the job has pulled")
    site.run("track", site.scratch, env=shell)
    crowd(site)
    age_leases(site.fast, days=30)

    # These sweeps find Slurm only by what `track` remembered.
    assert sweep(site, code=5) == []
    site.run("rm", site.pulled / "running", code=2, env=shell)
    site.run("rm", forgotten, "--now", env=shell)
    ask("scancel", running, queued)
    wait_until(lambda: not ask("squeue", "--all", "--noheader"), "the jobs have ended")
    age_leases(site.fast, days=0.5)
    assert sweep(site, code=5) == []
    age_leases(site.fast, days=1.5)
    site.run("sweep")
    assert names(site.pulled) == []


@once
@pytest.mark.parametrize("command", ["promote", "track"])
def test_d7_a_teammates_sweep_spares_the_base_model_of_a_kept_adapter(team, model, command):
    base = team.ann.pull(model)
    adapter = team.bob.own(write_adapter_of(team.bob.scratch / "lora", base))
    team.bob.scratch.chmod(0o700)
    printed = team.bob.run(command, adapter)
    age_leases(team.ann.fast, days=400)
    crowd(team.ann)

    team.bob.run("sweep")
    assert sweep(team.ann, code=5) == []

    if command == "promote":
        team.bob.run("rm", printed.path, "--now")
    else:
        team.bob.run("untrack", adapter)
    team.bob.run("sweep")
    assert sweep(team.ann) == [("evict", base)]


@once
def test_d7_an_adapter_saved_after_track_pins_its_base_before_the_same_sweep_evicts(site, model):
    base = site.pull(model)
    site.run("track", site.scratch / "runs")
    write_adapter_of(site.scratch / "runs/lora", base)
    age_leases(site.fast, days=2)
    crowd(site)

    assert sweep(site, code=5) == [("pin", base)]
    assert sweep(site, code=5) == []


@once
def test_d7_a_checkpoint_that_an_adapter_builds_on_is_not_dropped(site, run):
    base, *_ = write_saves(run, 1, 2, 3)
    site.run("track", run.parent, "--keep-last", "1")
    write_adapter_of(run.parent / "lora", base)

    site.run("sweep")

    assert steps_in(run) == [1, 3]


@once
def test_d7_an_implied_pin_stays_while_the_adapter_cannot_be_read(team, model):
    base = team.ann.pull(model)
    adapter = team.ann.own(write_adapter_of(team.ann.scratch / "lora", base))
    team.ann.run("track", adapter)
    age_leases(team.ann.fast, days=2)
    crowd(team.ann)
    adapter.chmod(0)

    for _ in range(2):
        assert team.ann.run("sweep", code=None).code != 0

    assert base.exists()


@once
def test_a_pin_follows_a_run_that_is_renamed(site, run):
    first, *_ = write_saves(run, 1, 2, 3)
    site.run("track", run.parent, "--keep-last", "1")
    site.run("pin", first)
    renamed = run.rename(run.with_name("good"))

    site.run("sweep")

    assert steps_in(renamed) == [1, 3]


@once
@pytest.mark.parametrize("how", ["relative", "beside other saves", "in another project"])
def test_a_checkpoint_that_an_adapter_builds_on_stays(site, run, how):
    base, *_ = write_saves(run, 1, 2, 3)
    site.run("track", run, "--keep-last", "1")
    adapter = site.scratch / "adapters/lora"
    if how == "in another project":
        site.work = site.root / "work2"
        site.work.mkdir()
    site.run("track", adapter.parent)
    write_adapter_of(adapter, base.relative_to(site.scratch) if how == "relative" else base)
    if how == "beside other saves":
        write_saves(adapter, 1)

    site.run("sweep")

    assert steps_in(run) == [1, 3]


@once
def test_an_untracked_base_model_near_the_purge_gets_a_warning(site, run):
    base = write_data(site.scratch / "models/base")
    age(base, DUE_DAYS)
    site.run("track", write_adapter_of(run, base))

    assert f"stage track {base}" in site.run("sweep", "--quiet").err
