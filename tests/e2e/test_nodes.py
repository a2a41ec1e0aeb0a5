"""`--nodes`, on a real Slurm of two nodes."""

import os
import re
import signal
from pathlib import Path

import pytest

from support.hub import add_snapshot
from support.lifecycle import write_program
from support.login import AWKWARD
from support.matrix import once, twice
from support.packed import write_packable_model, write_weights
from support.samples import PIECE, shard_name, write, write_checkpoint, write_model, write_random
from support.site import LONG_COPY_BYTES, SLOWLY
from support.slurm_user import SlurmUser
from support.trees import contents, flip_byte, mode, names, total_bytes, walk
from support.waiting import wait_until

BOTH = ("--nodes", "2", "--json")


def task_midway(site, number):
    """Waits until a task has synced a piece, and gives its process id, which its journal names."""

    def journals():
        found = [path for draft in site.drafts() for path in draft.glob(f"journal.{number}.*-*")]
        return [path for path in found if path.read_bytes().count(b"\n") > 1]

    wait_until(journals, f"task {number} has synced a piece")
    return int(journals()[0].name.split("-")[-2], 16)


def host_of(site, pid):
    command = ["nsenter", "--uts", f"--target={pid}", "hostname"]
    return site.spawn(*command).wait().out.strip()


def check_item(site, item, source):
    assert contents(item) == contents(source)
    site.run("verify", item)
    assert site.drafts() == []


@twice
def test_one_file_is_copied_by_both_nodes_into_the_item_that_one_would_make(site, cluster):
    model = write_model(site.work / "models/large", LONG_COPY_BYTES)
    write(model / "sub/empty.dat", "")
    write_random(model / "sub/small.dat", PIECE // 2).chmod(0o755)
    (model / "link").symlink_to("sub/small.dat")
    with (model / "sparse.dat").open("wb") as sparse:
        sparse.truncate(3 * PIECE + 5)
    alone = cluster.site.pull(cluster.site.own(model), "--as", "alone")

    job = cluster.stage("pull", "large", *BOTH, *SLOWLY)
    hosts = {host_of(site, task_midway(site, number)) for number in (0, 1)}
    result = job.wait()

    item = site.pulled / "large"
    assert hosts == {"node1", "node2"}
    assert "warning" not in result.err
    assert (result.json["nodes"], result.json["bytes_copied"]) == (2, total_bytes(model))
    check_item(cluster.site, item, model)
    manifests = [(top / ".stage/manifest.jsonl").read_text().split("\n") for top in (item, alone)]
    assert manifests[0][1:] == manifests[1][1:]
    assert [mode(path) for path in sorted(walk(item))] == [mode(p) for p in sorted(walk(alone))]
    assert cluster.site.json("pull", "large")["bytes_copied"] == 0


@twice
def test_a_killed_tasks_share_is_redone_but_not_what_it_had_synced(site, cluster):
    model = write_model(site.work / "models/large", 2 * LONG_COPY_BYTES)
    job = cluster.stage("pull", "large", *BOTH, "--bwlimit", "16M")

    os.kill(task_midway(site, 1), signal.SIGKILL)

    result = job.wait()
    assert "task 1: Killed" in result.err
    assert result.json["bytes_copied"] <= total_bytes(model) + 3 * PIECE
    check_item(cluster.site, site.pulled / "large", model)


@once
def test_a_task_that_slurm_cannot_end_keeps_no_hold_on_the_item(site, cluster, large_model):
    cluster.site.configure(stall_after="3s")
    job = cluster.stage("pull", "large", *BOTH, *SLOWLY)
    task = task_midway(site, 1)
    slurmstepd = int(Path(f"/proc/{task}/stat").read_text().rpartition(")")[2].split()[1])
    try:
        for pid in (slurmstepd, task):
            os.kill(pid, signal.SIGSTOP)

        assert "copying that part again" in job.wait().err

        held = {link.stat().st_ino for link in Path(f"/proc/{task}/fd").iterdir()}
        assert (large_model / "model.safetensors").stat().st_ino in held
        assert (site.pulled / "large/model.safetensors").stat().st_ino not in held
    finally:
        for pid in (task, slurmstepd):
            os.kill(pid, signal.SIGCONT)
    wait_until(lambda: not Path(f"/proc/{task}").exists(), "the task has ended")
    check_item(cluster.site, site.pulled / "large", large_model)


@once
@pytest.mark.parametrize("how", ["cancelled", "TERM", "KILL"])
def test_a_stopped_copy_resumes_inside_a_file_on_one_node(site, cluster, large_model, how):
    noting_pid = ("sh", "-c", 'echo $$ >pid; exec "$@"', "sh", site.program)
    job = cluster.submit(*noting_pid, "pull", "large", *BOTH, "--bwlimit", "4M")
    tasks = [Path(f"/proc/{task_midway(site, number)}") for number in (0, 1)]

    if how == "cancelled":
        cluster.ask("scancel", job.id)
    else:
        os.kill(int((cluster.site.outside / "pid").read_text()), signal.Signals[f"SIG{how}"])

    job.wait(128 + signal.SIGKILL if how == "KILL" else 75)
    wait_until(lambda: not any(task.exists() for task in tasks), "the tasks have ended")
    assert not (site.pulled / "large").exists()
    report = cluster.stage("pull", "large", "--json", options="--nodelist=node1").wait().json
    assert 0 < report["bytes_copied"] <= report["bytes_total"] - 2 * PIECE
    check_item(cluster.site, site.pulled / "large", large_model)


@once
def test_two_nodes_finish_what_one_began(site, cluster, large_model):
    stopped = cluster.site.start_midway("pull", "large")
    stopped.send(signal.SIGTERM)
    stopped.wait(75)

    report = cluster.stage("pull", "large", *BOTH).wait().json

    assert report["nodes"] == 2
    assert report["bytes_copied"] <= report["bytes_total"] - PIECE
    check_item(cluster.site, site.pulled / "large", large_model)


@twice
def test_packing_goes_by_files_and_unpacking_by_pieces(site, cluster):
    source = write_packable_model(site.work / "models/packable", 3 * PIECE + 2)
    write_weights(source / "more.safetensors", PIECE + 2, seed=1)
    packed, plain = site.work / "packed", site.work / "plain"

    packing = cluster.stage("copy", source, packed, "--compress", "--verify", *BOTH).wait()
    unpacking = cluster.stage("copy", packed, plain, *BOTH).wait()

    assert "warning" not in packing.err + unpacking.err
    assert packing.json["nodes"] == unpacking.json["nodes"] == 2
    assert packing.json["bytes_packed"] < 0.8 * packing.json["bytes_total"]
    check_item(cluster.site, plain, source)


@once
def test_a_promote_of_its_own_job_keeps_awkward_paths_as_text(site, cluster):
    name = AWKWARD + " : \n\udcff"
    user = cluster.site
    checkpoint = write_checkpoint(user.scratch / name, 5, 3 * PIECE)
    write_random(checkpoint / f"{name}.dat", PIECE)
    places = [site.work / name, site.fast / name]
    to = [word for place in places for word in ("--to", place)]

    result = cluster.run("promote", checkpoint, *to, *BOTH, "--via", "slurm", "--wait")

    assert "warning" not in result.err
    for place, report in zip(places, result.json["transfers"], strict=True):
        assert (report["nodes"], Path(report["item"]).is_relative_to(place)) == (2, True)
        check_item(user, Path(report["item"]), checkpoint)
    assert [path for path in walk(site.root) if path.name == "injected"] == []


@once
@pytest.mark.parametrize("kind", ["item", "snapshot"])
def test_a_task_passes_on_no_damage(site, cluster, kind):
    user = cluster.site
    model = write_model(site.work / "models/sharded", 2 * PIECE, shards=2)
    if kind == "item":
        source = user.copy(model, site.work / "item")
    else:
        source = add_snapshot(user.home / "cache/huggingface/hub", "org/sharded", model)
    assert cluster.stage("pull", source, "--as", "whole", *BOTH).wait().json["nodes"] == 2
    flip_byte((source / shard_name(2, 2)).resolve())

    result = cluster.stage("pull", source, "--to", site.fast / "again", *BOTH).wait(4)

    assert "model-00002" in result.err.splitlines()[-2]
    assert list(site.fast.glob("again/*")) == []
    assert site.drafts() == []


@once
def test_where_srun_fails_the_command_copies_alone(site, cluster, large_model):
    job = cluster.submit("env", "SLURM_JOB_ID=4242", site.program, "pull", "large", *BOTH)

    result = job.wait()

    assert "4242" in result.err
    assert result.json["nodes"] == 1
    check_item(cluster.site, site.pulled / "large", large_model)


@once
def test_what_tasks_have_written_is_not_still_to_come(site, cluster, large_model):
    job = cluster.stage("pull", "large", *BOTH, *SLOWLY)

    def announced():
        entries = site.fast.glob(".stage/space/1.*")
        return max((int(entry.name.split(".")[6]) for entry in entries), default=0)

    wait_until(lambda: announced() > 0 or job.has_ended(), "the ledger has been written")
    assert 0 < announced() < LONG_COPY_BYTES
    job.wait()


@once
def test_a_job_that_its_partition_cannot_grant_is_not_left_pending(site, cluster, large_model):
    root = SlurmUser(site, cluster.env)
    root.ask("scontrol", "update", "PartitionName=main", "MaxNodes=1")

    result = cluster.run("pull", "large", *BOTH, "--via", "slurm", code=2)

    assert "slurm.partition" in result.err
    assert root.pending() == []


IN_A_JOB = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "2"}


@once
@pytest.mark.parametrize(
    ("words", "env", "cause"),
    [
        (("pull", "large", "--nodes", "2"), {}, "add --via slurm"),
        (("pull", "large", "--nodes", "2"), {"PBS_JOBID": "7.pbs"}, "needs a Slurm job"),
        (("pull", "large", "--nodes", "3"), IN_A_JOB, "this job has only 2 nodes"),
        (("pull", "large", "--nodes", "0"), IN_A_JOB, "--nodes cannot be"),
        (("pull", "large", "--nodes", "1-2"), IN_A_JOB, "--nodes cannot be"),
        (("pull", "large", "--nodes", "2", "--to", "local"), IN_A_JOB, "every node"),
        (("copy", "large", "local:copy", "--nodes", "2"), IN_A_JOB, "other nodes cannot see"),
        (("copy", "large", "localhost:/copy", "--nodes", "2"), IN_A_JOB, "only between the tiers"),
        (("pull", "large", "--nodes", "2", "--via", "localhost"), {}, "use --via slurm"),
    ],
)
def test_what_cannot_be_spread_is_refused(site, large_model, words, env, cause):
    assert cause in site.run(*words, env=env, code=2).err
    assert names(site.fast) == site.drafts() == []


@once
def test_one_node_and_small_files_need_no_srun(site, model):
    assert site.json("pull", model, "--nodes", "1")["nodes"] == 1

    result = site.run("promote", model, *BOTH, env=IN_A_JOB | {"PATH": "/absent"})

    assert "warning" not in result.err
    assert contents(Path(result.json["path"])) == contents(model)


@pytest.mark.parametrize(("storage", "engine"), [("disk", "threads")])
def test_the_names_that_lead_to_a_tasks_journal_are_synced(cluster, large_model):
    user = cluster.site
    traced = f"strace -ff -y -e trace=fsync -o {user.home}/task {user.program}"
    srun = f'for w; do shift; [ "$w" = {user.program} ] && set -- "$@" {traced} || set -- "$@" "$w"'
    write_program(user.outside / "srun", f'{srun}; done; exec /usr/bin/srun "$@"')
    cluster.env["PATH"] = f"{user.outside}:{cluster.env['PATH']}"

    trace = ("strace", "-f", "-y", "-b", "execve", "-e", "fsync,execve", "-o", user.home / "lead")
    cluster.submit(*trace, user.program, "pull", "--engine=threads", large_model, *BOTH).wait()

    draft = r"/\.stage-draft-[^/>]*>"
    assert re.search(draft, (user.home / "lead").read_text().partition("/srun")[0])
    synced = "".join(log.read_text() for log in user.home.glob("task.*"))
    assert len(re.findall(draft, synced)) == 2
