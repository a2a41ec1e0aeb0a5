"""The nightly sweep in a real cron, on this node and through a real sshd."""

import os
import resource
import shutil
import signal
import socket
from datetime import datetime, timedelta, timezone

import pytest

from support.cron import Cron
from support.lifecycle import DUE_DAYS, age_records, steps_in, write_program, write_saves
from support.login import AWKWARD, Login
from support.matrix import once
from support.process import children_of
from support.samples import write, write_random
from support.site import LONG_COPY_BYTES, SLOWLY
from support.sshd import sshd
from support.trees import age, contents, walk

pytestmark = [once, pytest.mark.xdist_group("cron")]

THEIRS = (
    b"# Ann's own \xe9\xff \\r\r\n"
    b"SHELL=/bin/false\n"
    b"MAILTO = first@example.org\n"
    b"\n"
    b"  5 0 1 1 *\tdate +\\%F   # 50% of it's  \n"
    b"6 0 1 1 * XDG_STATE_HOME=/other stage sweep --quiet --scheduled=cron@node\n"
)


@pytest.fixture
def rig(site):  # It sees only what was mounted before it started.
    with sshd() as server:
        yield server, Cron(server)


@pytest.fixture
def cron(rig):
    return rig[1]


@pytest.fixture
def ann(team, rig, cron):
    return Login(team.ann, rig[0])


def track_a_due_run(ann):
    run = ann.site.scratch / "runs/ft"
    write_saves(run, 1, 2, days=DUE_DAYS)
    ann.site.own(ann.site.scratch)
    ann.run("track", run, "--keep-last", "1")
    return run


def with_fake(ann, name, script):
    """Variables with which `name` is that script."""
    folder = write_program(ann.site.root / "fakes" / name, script).parent
    return {"PATH": f"{folder}:{ann.server.environment['PATH']}"}


def test_installed_through_ssh_it_fires_and_rescues_whatever_the_paths(ann, cron):
    site = ann.site
    site.scratch = site.scratch / AWKWARD
    site.scratch.mkdir()
    (site.root / "%$x '").mkdir()
    site.program = shutil.copy(site.program, site.root / "%$x '/st=age")
    ann.env["XDG_STATE_HOME"] = site.home / AWKWARD
    ann.env["STAGE_CONFIG"] = write(site.home / f"{AWKWARD}.yaml", "stall_after: 9s")
    run = track_a_due_run(ann)
    cron.set_table(THEIRS)

    ann.run("schedule", "install", "--via", "login", "--at", "02:30", elsewhere=True)

    assert not site.promoted.exists()
    cron.live_through(2, 30)
    assert cron.mail == ""
    assert steps_in(run) == steps_in(site.promoted / "ft") == [2]
    assert contents(site.promoted / "ft/checkpoint-2") == contents(run / "checkpoint-2")
    shown = ann.json("schedule", "show", elsewhere=True)
    assert (shown["with"], shown["node"], shown["via"]) == ("cron", socket.gethostname(), "login")
    assert (shown["state"], shown["last_run"]["ok"]) == ("active", True)
    everything = [*walk(site.root), *walk(ann.server.home)]
    assert [path for path in everything if path.name == "injected"] == []

    ann.run("schedule", "remove", elsewhere=True)

    assert cron.table == THEIRS


def test_a_failed_sweep_is_mailed_and_shown_and_other_jobs_keep_their_address(ann, cron):
    run = track_a_due_run(ann)
    cron.set_table(b"MAILTO=usual@example.org\n")
    ann.run("schedule", "install", "--at", "11:15pm", "--mail", "ann@example.org")
    cron.set_table(cron.table + b"15 23 * * * sleep 1; echo her own job\n")
    ann.site.configure(
        tiers={"work": {"quota_command": "echo 9 9"}, "scratch": {"rescue_to": ["work"]}}
    )

    cron.live_through(23, 15)

    mails = cron.mail.split("\nTo: ")[1:]
    by_address = {mail.split("\n")[0]: mail for mail in mails}
    assert f"could not rescue {run}/checkpoint-2" in by_address["ann@example.org"]
    assert "\nher own job" in by_address["usual@example.org"]
    shown = ann.run("schedule", "show").out
    assert "failed with exit 5" in shown
    assert "could not rescue" in shown


def test_installing_twice_is_once_and_other_entries_stay_byte_for_byte(ann, cron):
    cron.set_table(THEIRS)
    install = ("schedule", "install", "--at", "3:05", "--mail", "ann@example.org")
    ann.run(*install)
    first = cron.table
    ann.run(*install)
    assert cron.table == first
    assert first.startswith(THEIRS)
    assert f"XDG_STATE_HOME={ann.site.home}/state {ann.site.program} sweep".encode() in first

    later = b"7 0 1 1 * echo later\n"
    cron.set_table(first + later)
    ann.run("schedule", "install", "--at", "4")
    assert cron.table.startswith(THEIRS + later)
    assert (cron.table.count(b"\n0 4 * * * "), cron.table.count(b"\n5 3 * * * ")) == (1, 0)
    assert b"ann@example.org" not in cron.table

    ann.run("schedule", "remove")
    assert cron.table == THEIRS + later
    assert ann.json("schedule", "show")["installed"] is False
    assert ann.json("schedule", "remove")["removed"] is None


def test_a_line_that_the_user_put_among_ours_stays_with_the_assignments_above_it(ann, cron):
    ann.run("schedule", "install", "--at", "4", "--mail", "ann@example.org")
    cron.set_table(cron.table.replace(b"\n0 4 ", b"\n1 1 1 1 * echo mine\n0 4 "))

    ann.run("schedule", "remove")

    assert b"MAILTO=ann@example.org\n1 1 1 1 * echo mine\nMAILTO=ann\n" in cron.table
    assert b"--scheduled" not in cron.table


def test_a_table_that_held_only_the_sweep_is_removed_even_if_the_record_is_lost(ann, cron):
    ann.run("schedule", "install")
    shutil.rmtree(ann.site.home / "state")

    ann.run("schedule", "remove")

    assert cron.table is None


@pytest.mark.parametrize(
    "listing",
    [
        "echo 'crontabs/ann: Input/output error' >&2; exit 1",
        "echo '# no crontab for ann is longer'; echo 'cut short' >&2; exit 1",
        "exit 1",
        "kill -KILL $$",
    ],
)
def test_a_table_that_cannot_be_listed_is_not_written(ann, cron, listing):
    cron.set_table(THEIRS)
    env = with_fake(ann, "crontab", f'[ "$1" = -l ] || exec /usr/bin/crontab "$@"; {listing}')

    result = ann.run("schedule", "install", "--with", "cron", env=env, code=1)

    assert "crontab -l exited with" in result.err
    assert cron.table == THEIRS
    assert ann.json("schedule", "show")["installed"] is False


def test_the_header_that_some_crons_list_is_no_part_of_the_table(ann, cron):
    """Vixie cron and SUSE's cronie put it before each table that they store."""
    header = (
        "# DO NOT EDIT THIS FILE - edit the master and reinstall.\n"
        "# (- installed on Mon Mar  2 10:00:00 2026)\n"
        "# (Cronie version 4.2)"
    )
    script = f'[ "$1" = -l ] && echo "{header}"; exec /usr/bin/crontab "$@"'
    cron.set_table(THEIRS.partition(b"\n")[2])
    before = cron.table
    env = with_fake(ann, "crontab", script)

    ann.run("schedule", "install", "--with", "cron", env=env)
    ann.run("schedule", "remove", env=env)

    assert cron.table == before


def test_where_no_way_is_offered_each_reason_is_given(ann):
    with_fake(ann, "crontab", "echo 'You (ann) are not allowed to use this program' >&2; exit 1")
    env = with_fake(ann, "squeue", "exit 127")

    err = ann.run("schedule", "install", "--verbose", env=env, code=1).err

    for reason in ("are not allowed", "scrontab is not installed", "squeue is not installed"):
        assert reason in err


def test_a_line_that_fails_without_the_shells_variables_is_not_installed(ann, cron):
    program = write_program(ann.site.root / "wrapper", 'exec "${MODULE_ROOT?}/stage" "$@"')
    ann.site.configure(remotes={"dtn": {"ssh": "ann@login", "program": program}})
    env = {"MODULE_ROOT": ann.site.program.parent}

    err = ann.run("schedule", "install", "--via", "dtn", env=env, code=1).err

    assert "the trial sweep" in err
    assert "MODULE_ROOT" in err
    assert cron.table is None


def test_the_line_has_the_variables_that_the_settings_use_and_no_others(ann):
    ann.site.configure(tiers={"archive": {"path": "$ARCHIVE/ann"}})

    line = ann.json("schedule", "install", env={"ARCHIVE": "/srv", "HF_TOKEN": "secret"})["command"]

    assert "ARCHIVE=/srv " in line
    assert f" WORK={ann.site.work} " in line
    assert "secret" not in line
    assert "TMPDIR" not in line


@pytest.mark.parametrize(
    ("words", "env", "cause"),
    [
        ((), {"SCRATCH": "/two\nlines"}, "$SCRATCH /two\\x0alines"),
        ((), {"FAST": "/long" * 200}, "990 bytes that cron takes"),
        (("--at", "24:00"), {}, "not a time of day"),
        (("--at", "2.5"), {}, "not a time of day"),
        (("--mail", "a@example.org\n* * * * * true"), {}, "--mail cannot be"),
        (("--with", "systemd"), {}, "not a known scheduler"),
        (("--via", "data"), {}, "data has no shell"),
        (("--via=-oProxyCommand=true",), {}, "--via cannot be"),
    ],
)
def test_what_a_crontab_cannot_hold_is_refused_by_name(ann, cron, words, env, cause):
    ann.site.configure(remotes={"data": {"ssh": "mover", "shell": False}})

    assert cause in ann.run("schedule", "install", *words, env=env, code=2).err
    assert cron.table is None


def test_a_dry_run_tries_the_line_and_changes_nothing(ann, cron):
    out = ann.run("schedule", "install", "--dry-run", "--at", "1:00").out

    assert "would sweep every day at 01:00" in out
    assert cron.table is None
    assert not (ann.site.home / "state").exists()


def test_show_gives_the_next_run_and_tells_of_an_entry_that_will_not_or_did_not_fire(ann, cron):
    soon = datetime.now(timezone.utc).replace(second=0, microsecond=0) + timedelta(hours=3)
    ann.run("schedule", "install", "--at", f"{soon.astimezone():%H:%M}")

    shown = ann.run("schedule", "show", "--json", env={"TZ": "FAR-9"})
    assert (shown.json["next_run"], shown.err) == (f"{soon:%Y-%m-%dT%H:%M:%SZ}", "")
    assert shown.json["last_run"] is None
    age_records(ann.site.home / "state/stage/schedule", "since_ns", 3)
    assert "has started no sweep since" in ann.run("schedule", "show").err
    cron.set_table(b"".join(b"#" + line for line in cron.table.splitlines(keepends=True)))
    assert ann.json("schedule", "show")["state"] == "disabled"
    cron.set_table(THEIRS)
    assert "is gone" in ann.run("schedule", "show").err


def test_another_login_node_reaches_it_by_ssh(ann, cron):
    ann.run("schedule", "install")
    ann.server.add_host(socket.gethostname())
    try:
        assert ann.json("schedule", "show", elsewhere=True)["state"] == "active"
        ann.run("schedule", "remove", elsewhere=True)
    finally:
        (ann.server.folder / "hosts" / socket.gethostname()).unlink()

    assert cron.table is None


def test_a_node_that_hangs_up_is_out_of_reach(ann):
    ann.run("schedule", "install")
    env = with_fake(ann, "ssh", "echo 'Connection closed by 127.0.0.1 port 22' >&2; exit 255")

    assert "removes itself" in ann.run("schedule", "remove", env=env, elsewhere=True).err


def test_removed_while_its_node_is_out_of_reach_it_sweeps_no_more_and_removes_itself(ann, cron):
    run = track_a_due_run(ann)
    cron.set_table(THEIRS)
    ann.run("schedule", "install", "--at", "02:30")

    assert ann.json("schedule", "show", elsewhere=True)["state"] == "unknown"
    assert "removes itself" in ann.run("schedule", "remove", elsewhere=True).err

    cron.live_through(2, 30)
    assert (cron.table, cron.mail) == (THEIRS, "")
    assert steps_in(run) == [1, 2]


def test_a_host_that_does_not_see_the_state_is_refused(ann, cron):
    hidden = ann.site.own(write(ann.site.home / "only-here/file", "").parent)
    private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hidden]
    inside = ann.server.inside(as_ann=True)
    wrapper = [*inside[:3], *private, *inside[3:]]
    env = ann.server.environment | {"XDG_STATE_HOME": hidden}

    result = ann.site.run(
        *("schedule", "install", "--via", "login"),
        engine="",
        wrapper=wrapper,
        env=env,
        user=0,
        group=0,
        code=2,
    )

    assert f"does not see {hidden}" in result.err
    assert cron.table is None


def start_a_long_scheduled_sweep(site):
    """Returns the scheduled process and the id of its first child, which has begun a rescue."""
    data = write_random(site.scratch / "data/set/large.dat", LONG_COPY_BYTES).parent
    age(data.parent, DUE_DAYS)
    site.run("track", data.parent)
    parent = site.start("sweep", "--quiet", "--scheduled", "cron@node", *SLOWLY)
    parent.wait_until(site.synced_pieces, "a piece is synced")
    return parent, *children_of(parent.pid)


def last_run(site):
    return site.json("schedule", "show", engine="")["last_run"]


def test_a_sweep_that_stopped_at_the_cpu_limit_is_continued_in_silence(site):
    parent, first_child = start_a_long_scheduled_sweep(site)

    resource.prlimit(first_child, resource.RLIMIT_CPU, (0, 60))

    result = parent.wait()
    assert (result.out, result.err) == ("", "")
    assert (last_run(site)["rounds"], last_run(site)["ok"]) == (2, True)
    (rescued,) = site.work.glob("[!.]*/**/large.dat")
    assert rescued.read_bytes() == (site.scratch / "data/set/large.dat").read_bytes()


@pytest.mark.parametrize("whom", ["parent", "child"])
def test_a_sweep_that_someone_stopped_is_not_continued(site, whom):
    parent, first_child = start_a_long_scheduled_sweep(site)

    os.kill(parent.pid if whom == "parent" else first_child, signal.SIGTERM)

    assert "got SIGTERM" in parent.wait(75).err
    assert (last_run(site)["rounds"], last_run(site)["exit_code"]) == (1, 75)
