"""`pull --to local`: alone, in a Slurm job of two nodes, and under mpiexec."""

import json
from pathlib import Path

import pytest

from support.lifecycle import write_program
from support.login import AWKWARD
from support.matrix import once
from support.samples import MIB, PIECE, write, write_model
from support.trees import contents, names, total_bytes, walk

pytestmark = once

LOCAL = ("--to", "local")
MPIEXEC = ("mpiexec.hydra", "-launcher", "fork", "-rmk", "user", "-iface", "lo", "-n", "4")


def on_each_node(cluster, ram_disks, path):
    return [contents(disk / Path(path).relative_to(cluster.site.local)) for disk in ram_disks]


def test_a_pull_to_local_leaves_a_copy_on_every_node(site, cluster, ram_disks):
    name = AWKWARD + "\udcff" + "é" * 30
    folder = cluster.site.outside.joinpath(*[name] * 9)  # Its answer is longer than srun's lines.
    model = write_model(folder / name, PIECE + 2)

    report = cluster.stage("pull", *LOCAL, "--json", "--", name, cwd=folder).wait().json

    assert report["path"] == str(cluster.site.local / "pretrained_models" / name)
    assert (report["source"], report["nodes"]) == (str(model), 2)
    assert report["bytes_copied"] == total_bytes(model)
    assert on_each_node(cluster, ram_disks, report["path"]) == [contents(model)] * 2
    assert [path for path in walk(site.root) if path.name == "injected"] == []


def test_a_pull_to_ram_reaches_every_node_and_the_next_job_clears_it(cluster, ram_disks, model):
    cluster.site.own(cluster.site.configure(tiers={"ram": {"path": cluster.site.local / "ram"}}))

    path = cluster.stage("pull", model, "--to", "ram").wait().path
    assert on_each_node(cluster, ram_disks, path) == [contents(model)] * 2
    other = cluster.stage("pull", model, "--to", "ram", "--as", "other").wait().path

    assert [names(disk / "ram/pretrained_models") for disk in ram_disks] == [[other.name]] * 2


def test_nodes_that_hold_different_versions_get_one_path_for_one_content(cluster, ram_disks, model):
    cluster.stage("pull", model, *LOCAL, options="--nodes=1 --nodelist=node2").wait()
    write_model(model, seed=1)

    path = cluster.stage("pull", model, *LOCAL).wait().path

    assert on_each_node(cluster, ram_disks, path) == [contents(model)] * 2


def test_with_no_room_for_that_further_copy_all_use_the_source(site, cluster):
    model = write_model(site.work / "models/tight", 6 * PIECE)
    cluster.stage("pull", model, *LOCAL, options="--nodes=1 --nodelist=node2").wait()
    write_model(model, 6 * PIECE, seed=1)

    assert cluster.stage("pull", model, *LOCAL, "--or-source").wait().path == model


def test_one_node_without_room_fails_the_pull_or_sends_all_to_the_source(
    cluster, ram_disks, large_model
):
    write(ram_disks[1] / "someone-elses.dat", bytes(40 * MIB))

    result = cluster.stage("pull", large_model, *LOCAL).wait(5)

    assert (result.out, "on node 1 of the job: no room" in result.err) == ("", True)
    assert cluster.stage("pull", large_model, *LOCAL, "--or-source").wait().path == large_model


def test_a_ram_disk_counts_against_the_jobs_memory(cluster, ram_disks, large_model):
    result = cluster.stage("pull", large_model, *LOCAL, options="--nodes=2 --mem=30M").wait(5)

    assert "room for 26.3 MiB (memory:" in result.err
    assert [list(disk.glob("pretrained_models/*")) for disk in ram_disks] == [[], []]


def test_a_missing_source_is_exit_3_from_every_node_too(cluster):
    assert "absent" in cluster.stage("pull", "absent", *LOCAL).wait(3).err


@pytest.mark.parametrize(
    "shape",
    [
        "--ntasks-per-node=4 --cpus-per-task=2 --gres=gpu:4 --exclusive",
        "--ntasks-per-node=4 --cpus-per-task=2 --mem-per-cpu=16M",
        "--ntasks-per-node=4 --gpus-per-task=1 --mem=1G",
        "--gpus=8 --ntasks=2",
        "--gpus-per-node=4 --ntasks-per-gpu=1",
        "--gpus-per-node=2 --cpus-per-gpu=2 --mem-per-gpu=100M",
    ],
)
def test_it_runs_beside_the_trainer_in_a_job_of_any_shape(
    site, cluster, ram_disks, large_model, shape
):
    script = "export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-2}\n"  # As sites advise.
    script += "srun -c1 sh -c 'touch training; sleep 100' &\n"
    script += f"until [ -e training ]; do sleep 0.1; done; {site.program} pull large --to local"

    path = cluster.submit("sh", "-c", script, options=f"--nodes=2 {shape}").wait().path

    assert on_each_node(cluster, ram_disks, path) == [contents(large_model)] * 2


def test_a_job_that_a_rank_submitted_is_no_rank(cluster, ram_disks, model):
    inherited = {"SLURM_STEP_ID": "0", "PMI_RANK": "0", "SLURM_PTY_PORT": "1"}
    cluster.env |= inherited

    path = cluster.stage("pull", model, *LOCAL).wait().path

    assert on_each_node(cluster, ram_disks, path) == [contents(model)] * 2


def test_what_a_sites_prolog_prints_is_no_answer(site, cluster, model):
    cluster.env["SLURM_TASK_PROLOG"] = write_program(site.work / "prolog", "echo print 7 Welcome")

    report = cluster.stage("pull", model, *LOCAL, "--warm", "--json").wait().json

    assert (report["nodes"], report["bytes_warmed"]) == (2, total_bytes(model))


def test_a_node_that_stalls_while_warming_is_left_cold(site, cluster, model):
    cluster.site.configure(stall_after="2s")
    script = '[ "$SLURM_PROCID" = 0 ] || sleep 100'
    cluster.env["SLURM_TASK_PROLOG"] = write_program(site.work / "prolog", script)

    result = cluster.stage("pull", model, "--warm", "--json").wait()

    assert "could not warm" in result.err
    assert result.json["bytes_warmed"] == 0


def test_the_shell_of_salloc_reaches_its_node(cluster, ram_disks, model):
    salloc = ("salloc", "--nodes=1", "--nodelist=node2", cluster.site.program)

    path = Path(cluster.ask(*salloc, "pull", model, *LOCAL))

    assert contents(ram_disks[1] / path.relative_to(cluster.site.local)) == contents(model)
    assert names(cluster.site.local) == names(ram_disks[0]) == []


def test_ranks_pull_for_their_own_node_and_start_no_step(site, cluster, ram_disks, model):
    script = f"srun --overcommit --ntasks=4 {site.program} pull {model} --to local --warm"
    cluster.env["SLURM_PTY_PORT"] = "1"  # The job was submitted from an interactive one.

    result = cluster.submit("sh", "-c", f"{script}; srun -N1 -n1 printenv SLURM_STEP_ID").wait()

    *paths, next_step = result.lines
    assert (len(paths), len(set(paths)), next_step) == (4, 1, "1")
    assert on_each_node(cluster, ram_disks, paths[0]) == [contents(model)] * 2


@pytest.mark.parametrize("to", ["fast", "local"])
def test_under_pbs_the_ranks_of_mpiexec_share_one_copy_and_one_version(cluster, model, to):
    user = cluster.site  # For the sake of its private network.
    env = {"PBS_JOBID": "17.pbs", "PBS_NODEFILE": write(user.home / "nodes", "x1\nx2\n")}
    pull = (*MPIEXEC, "sh", "-c", '"$@" --json >rank-$PMI_RANK', "sh", user.program, "pull", model)

    def reports():
        assert "warning" not in user.spawn(*pull, "--to", to, env=cluster.env | env).wait().err
        return [json.loads((user.outside / f"rank-{rank}").read_text()) for rank in range(4)]

    first, before = reports(), contents(model)
    write_model(model, seed=1)

    assert sum(report["bytes_copied"] for report in first) == total_bytes(model)
    (path,) = {report["path"] for report in first + reports()}
    assert contents(Path(path)) == before


@pytest.mark.parametrize(("nodes", "warns"), [("x1\nx1\n", False), ("x1\nx2\n", True)])
def test_a_pbs_script_is_told_that_it_reaches_one_node(site, model, nodes, warns):
    env = {"PBS_JOBID": "17.pbs", "PBS_NODEFILE": write(site.home / "nodes", nodes)}

    result = site.run("pull", model, *LOCAL, env=env)

    assert contents(result.path) == contents(model)
    assert ("mpiexec" in result.err) == warns
