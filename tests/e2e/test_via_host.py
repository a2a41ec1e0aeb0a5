"""`--via HOST`, through a real sshd."""

import json
import os
import pty
import select
import signal

import pytest

from support.lifecycle import write_data, write_program
from support.login import AWKWARD, Login
from support.matrix import once
from support.process import children_of
from support.samples import write, write_model
from support.site import LONG_COPY_BYTES, SLOWLY
from support.sshd import sshd
from support.trees import contents, mode, walk
from support.waiting import wait_until

pytestmark = [once, pytest.mark.xdist_group("via-host")]

VIA = ("--via", "login")


@pytest.fixture
def server(site):  # It sees only what was mounted before it started.
    """Its logins print a greeting, and have a $WORK of their own."""
    with sshd(["SetEnv WORK=/hosts/own/work"]) as server:
        (server.home / ".ssh").mkdir()
        write(server.home / ".ssh/rc", "echo Welcome to the mover")
        yield server


@pytest.fixture
def ann(team, server):
    return Login(team.ann, server)


def settings_there(ann, **options):
    listed = ann.json("config", *VIA, **options)["settings"]
    return {key: setting["value"] for key, setting in listed.items()}


def start_midway(ann, **options):
    source = ann.site.own(write_model(ann.site.work / "models/large", LONG_COPY_BYTES))
    log = ann.site.home / "log"
    process = ann.start("pull", "large", *VIA, *SLOWLY, "--log-file", log, **options)
    process.wait_until(ann.site.synced_pieces, "a piece is synced")
    return process, source, log


def test_it_runs_there_with_our_tiers_and_job_and_prints_only_the_result(ann):
    model = ann.site.own(write_model(ann.site.work / "models/tiny"))
    job = {"SLURM_JOB_ID": "17", "SLURM_CLUSTER_NAME": "ours"}

    item = ann.run("pull", "tiny", *VIA, env=job, elsewhere=True).path

    assert item == ann.site.pulled / "tiny"
    assert contents(item) == contents(model)
    (lease,) = ann.site.fast.glob(".stage/holds/*.json")
    assert "slurm:ours:17" in lease.read_text()


def test_the_program_is_the_remotes_and_runs_under_sshd(ann):
    log = ann.site.home / "connection"
    script = f'echo "$SSH_CONNECTION" >{log}; exec {ann.site.program} "$@"'
    program = write_program(ann.site.root / "their stage", script)
    ann.site.configure(remotes={"dtn": {"ssh": "ann@login", "program": program}})

    ann.run("--via", "DTN", "status")

    assert log.read_text().endswith(f" 127.0.0.1 {ann.server.port}\n")


def test_relative_and_awkward_paths_and_the_umask_mean_the_same_there(ann):
    name = AWKWARD + "\r\n\udcff"
    folder = ann.site.outside / name
    source = write_data(folder / "plain").rename(folder / name)
    ann.site.own(folder)

    result = ann.run("copy", *VIA, "--", name, f"{name}.copy", cwd=folder, umask=0o027)

    assert result.out == f"{folder}/{name}.copy\n"
    assert contents(folder / f"{name}.copy") == contents(source)
    assert mode(folder / f"{name}.copy") & 0o027 == 0
    everything = [*walk(ann.site.root), *walk(ann.server.home)]
    assert [path for path in everything if path.name == "injected"] == []


def test_where_the_working_folder_is_out_of_reach_relative_paths_are_refused(ann):
    source = ann.site.own(write_data(ann.site.work / "data"))
    closed = ann.site.root / "closed"
    (closed / "inner").mkdir(parents=True)
    closed.chmod(0o700)

    err = ann.run("copy", source, "copy", *VIA, cwd=closed / "inner", code=3).err

    assert "not on this node" in err
    assert not (ann.server.home / "copy").exists()
    ann.run("pull", source, *VIA, cwd=closed / "inner")


def test_our_settings_count_there_with_the_variables_that_they_use(ann):
    ann.site.configure(tiers={"archive": {"path": "${ARCHIVE}/ann"}}, jobs=3)
    write(ann.site.outside / "more.yaml", "stall_after: 9s")

    there = settings_there(ann, env={"ARCHIVE": "/srv", "STAGE_CONFIG": "more.yaml"})

    assert there["tiers.archive.path"] == "/srv/ann"
    assert (there["jobs"], there["stall_after"]) == ("3", "9s")
    assert there["tiers.work.path"] == str(ann.site.work)
    assert there["tiers.local.path"] == "/tmp"


def test_from_a_workstation_the_host_keeps_its_own_home_and_tiers(ann):
    there = settings_there(ann, env={"HOME": "/laptop/ann", "WORK": "/laptop/work"})

    assert there["tiers.home.path"] == str(ann.server.home)
    assert there["tiers.work.path"] == "/hosts/own/work"
    assert there["tiers.fast.path"] == str(ann.site.fast)


def test_the_exit_code_and_the_messages_are_the_commands_own(ann):
    model = ann.site.own(write_model(ann.site.work / "models/cut"))
    os.truncate(model / "model.safetensors", 100)

    for words, code in ((("pull", "./absent"), 3), (("pull", model), 4)):
        assert ann.run(*words, *VIA, code=code) == ann.run(*words, code=code)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_stops_the_command_there_and_it_resumes(ann, number):
    process, source, _ = start_midway(ann, start_new_session=True)

    # Ctrl-C goes to ssh as well.
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)

    assert f"got {number.name}" in process.wait(75).err
    report = ann.json("pull", source, *VIA)
    assert 0 < report["bytes_copied"] < LONG_COPY_BYTES
    assert contents(ann.site.pulled / "large") == contents(source)


def test_the_command_there_stops_when_its_caller_is_killed(ann):
    process, _, log = start_midway(ann)

    process.kill()

    wait_until(lambda: "stopped early" in log.read_text(), "it has stopped")
    assert not (ann.site.pulled / "large").exists()


def test_a_broken_connection_stops_both_ends(ann):
    process, _, log = start_midway(ann)

    os.kill(*children_of(process.pid), signal.SIGKILL)

    assert "the connection to login" in process.wait(75).err
    wait_until(lambda: "got SIGTERM" in log.read_text(), "it has stopped there")


def test_a_terminal_here_gets_the_progress_bar(ann, cleanup):
    ours, theirs = pty.openpty()
    cleanup.callback(os.close, ours)
    cleanup.callback(os.close, theirs)

    process, _, _ = start_midway(ann, stderr=theirs)
    process.wait_until(lambda: select.select([ours], [], [], 0)[0], "it shows something")
    process.send(signal.SIGTERM)
    process.wait(75)

    assert b"\x1b[K" in os.read(ours, 1 << 16)


@pytest.mark.parametrize(
    ("host", "code", "cause"),
    [
        ("expired", 6, "certificate expired"),
        ("password", 6, "asks for a password"),
        ("nowhere", 1, "cannot reach nowhere"),
        ("mover", 1, "shell: false"),
        ("bare", 1, "there is no /no/stage on bare"),
        ("bucket", 2, "rclone remote"),
        ("a b", 2, "--via cannot be"),
    ],
)
def test_a_host_that_cannot_run_it_is_named_with_the_cause(ann, host, code, cause):
    bare = {"ssh": "login", "program": "/no/stage"}
    ann.site.configure(remotes={"bare": bare, "bucket": {"rclone": "s3:bucket"}})

    result = ann.run("status", "--via", host, code=code)

    assert cause in result.err
    assert result.out == ""


def test_the_first_version_of_a_remote_command_is_still_read_and_a_later_one_is_refused(site):
    command = {"format": "stage-errand", "version": 1, "words": ["config"], "folder": "/"}
    command |= {"umask": 18, "variables": {"STAGE_PROJECT": "theirs"}}

    assert "theirs" in site.run("--errand", json.dumps(command), engine="").out
    site.run("--errand", json.dumps(command | {"version": 2}), engine="", code=2)
