"""Broken connections, kills, refused logins and full disks."""

import itertools
import os
import pty
import select
import signal
import subprocess
import time

import pytest

from support.imitation import mount_imitation
from support.lifecycle import paused_once_gone, write_program
from support.samples import MIB, write, write_checkpoint, write_model
from support.trees import contents, files, flip_byte, names, walk

SIZE = 40 * MIB
SLOWLY = ("--bwlimit", "8M")

two_kinds = pytest.mark.parametrize("kind", ["mover", "s3"])
one_kind = pytest.mark.parametrize("kind", ["mover"])


@pytest.fixture
def large(site):
    return write_model(site.work / "models/large", SIZE)


def partial_file(top):
    """The weights of a draft, once they are well under way."""
    found = [path for path in walk(top) if path.name == "model.safetensors"]
    return next((path for path in found if 4 * MIB < path.stat().st_size < SIZE), None)


def test_a_connection_cut_in_mid_file_goes_on_from_there(far, large):
    wire = far.wire()

    wire.cuts = [SIZE * 3 // 4]
    item = far.send("pull", large, "--to", "far:fast")
    assert not wire.cuts
    assert wire.bytes < 1.4 * SIZE

    wire.bytes, wire.cuts = 0, [SIZE * 3 // 4]
    back = far.run("pull", far.at(item)).path
    assert not wire.cuts
    assert wire.bytes < 1.4 * SIZE
    assert contents(item) == contents(back) == contents(large)


@one_kind
def test_retries_have_a_bound_and_a_later_run_resumes(far, large):
    wire = far.wire()
    wire.cuts, wire.stays_down = [SIZE // 2], True

    stopped = far.run("pull", large, "--to", "far:fast", code=75)

    assert stopped.err.count("trying again") == 4
    assert "large" not in names(far.pulled)
    wire.mend()
    resumed = far.run("pull", large, "--to", "far:fast", "--json")
    assert resumed.json["bytes_copied"] < 0.7 * SIZE
    assert "MiB are already done" in resumed.err
    assert contents(far.pulled / "large") == contents(large)
    assert not far.leftovers()


@one_kind
def test_a_draft_that_was_damaged_meanwhile_is_not_trusted(far, large):
    process = far.start("pull", large, "--to", "far:fast", *SLOWLY)
    process.wait_until(lambda: partial_file(far.root), "the draft has begun")
    process.send(signal.SIGTERM)
    process.wait(75)
    flip_byte(partial_file(far.root), MIB)

    assert contents(far.send("pull", large, "--to", "far:fast")) == contents(large)


@one_kind
def test_a_fetch_that_is_stopped_resumes_inside_the_file(site, far):
    source = write_model(far.root / "work/large", SIZE)
    process = far.start("pull", far.at(source), *SLOWLY)
    process.wait_until(lambda: partial_file(site.root), "the fetch has begun")
    process.send(signal.SIGTERM)
    process.wait(75)

    resumed = far.run("pull", far.at(source), "--json")
    assert resumed.json["bytes_copied"] < SIZE - 4 * MIB
    assert "MiB are already done" in resumed.err
    assert contents(site.pulled / "large") == contents(source)
    assert not far.leftovers()


@pytest.mark.parametrize("kind", ["s3"])
def test_an_upload_without_its_manifest_does_not_exist(far, large):
    item = far.pulled / "large"
    process = far.start("pull", large, "--to", "far:fast", *SLOWLY)
    process.wait_until((item / "config.json").exists, "a file has arrived")
    process.kill()

    assert far.json("ls", "far:fast")["items"] == []
    assert "not finished" in far.run("pull", far.at(item), code=3).err
    far.run("verify", far.at(item), code=3)
    write_model(large, seed=1)
    assert far.json("pull", large, "--to", "far:fast", "--dry-run")["item"] == far.at(item)
    assert far.send("pull", large, "--to", "far:fast") == item
    assert contents(item) == contents(large)
    assert not far.leftovers()


@one_kind
def test_a_source_that_changes_on_the_way_is_sent_afresh(far, large):
    process = far.start("pull", large, "--to", "far:fast", "--bwlimit", "16M")
    process.wait_until(lambda: partial_file(far.root), "the draft has begun")
    flip_byte(large / "model.safetensors", MIB)

    assert "starting over" in process.wait().err
    assert contents(far.pulled / "large") == contents(large)
    assert not far.leftovers()


@two_kinds
def test_two_sources_that_race_for_a_name_never_mix(site, far):
    sources = [write_model(site.work / f"{n}/tiny", seed=n) for n in range(2)]

    # With a scratch each, they are as on two machines: neither waits for the other.
    racers = [
        far.start("pull", source, "--to", "far:fast", env={"SCRATCH": source.parent})
        for source in sources
    ]

    items = [far.path_of(racer.wait().lines[0]) for racer in racers]
    assert [contents(item) for item in items] == [contents(source) for source in sources]


@one_kind
def test_a_full_remote_is_exit_5_and_keeps_no_draft(site, far, large):
    (far.root / "small").mkdir()
    site.cleanup.enter_context(far.server.mounted("-ttmpfs", "-osize=8m", "x", far.root / "small"))

    result = far.run("pull", large, "--to", far.at(far.root / "small"), code=5)

    assert "No space left" in result.err
    assert subprocess.check_output([*far.server.inside(), "ls", "-A", far.root / "small"]) == b""


@one_kind
@pytest.mark.parametrize(
    ("host", "code", "cause", "remedy"),
    [
        ("expired", 6, "certificate expired at", "renew the certificate"),
        ("password", 6, "asks for a password", "BatchMode=yes"),
        ("stranger", 6, "does not know the host key", "once at a terminal"),
        ("closed", 1, "Connection refused", "compute nodes"),
    ],
)
def test_a_login_that_fails_does_so_at_once_even_at_a_terminal_in_a_job(
    site, far, model, host, code, cause, remedy
):
    far.configure(ssh=host)
    _, terminal = open_terminal(site)

    result = far.run(
        *("pull", model, "--to", "far"),
        code=code,
        env={"SLURM_JOB_ID": "7"},
        wrapper=("setsid", "--ctty"),
        stdin=terminal,
    )

    assert cause in result.err
    assert remedy in result.err
    assert "trying again" not in result.err


def open_terminal(site):
    ends = pty.openpty()
    for end in ends:
        site.cleanup.callback(os.close, end)
    return ends


@one_kind
def test_at_a_terminal_ssh_asks_once_for_all_that_follows(site, far, model):
    key = site.outside / "key"
    key.write_bytes((far.server.folder / "old").read_bytes())
    key.chmod(0o600)
    keygen = ["ssh-keygen", "-q"]
    subprocess.run([*keygen, "-p", "-N", "open sesame", "-f", key], check=True)
    key.with_suffix(".pub").write_bytes((far.server.folder / "old.pub").read_bytes())
    authority = far.server.folder / "authority"
    subprocess.run([*keygen, "-s", authority, "-I", "ann", "-n", "ann", f"{key}.pub"], check=True)
    far.server.add_host(
        "locked", f"IdentityFile {key}", "PubkeyAcceptedAlgorithms ssh-ed25519-cert-v01@openssh.com"
    )
    far.configure(ssh="locked")
    keyboard, terminal = open_terminal(site)

    process = far.start("pull", model, "--to", "far", wrapper=("setsid", "--ctty"), stdin=terminal)
    shown = bytearray()

    def asks():
        if select.select([keyboard], [], [], 0)[0]:
            shown.extend(os.read(keyboard, 1000))
        return b"passphrase" in shown

    process.wait_until(asks, "ssh asks")
    os.write(keyboard, b"open sesame\n")

    process.wait()
    assert contents(far.pulled / "tiny") == contents(model)


@pytest.mark.parametrize("kind", ["s3"])
def test_wrong_keys_and_a_missing_rclone_are_named(far, model):
    words = ("pull", model, "--to", "far")

    assert "rclone config" in far.run(*words, env=far.server.environment(secret="x"), code=6).err
    assert "rclone is not installed" in far.run(*words, env={"PATH": "/nowhere"}, code=1).err
    assert not files(far.root)


def with_fake(site, far, name, script):
    """Variables with which `name` is that script."""
    folder = write_program(site.outside / "fakes" / name, script).parent
    return {"PATH": f"{folder}:{far.environment['PATH']}"}


@pytest.mark.parametrize("kind", ["s3"])
def test_a_writer_that_wakes_late_leaves_what_another_has_published(site, far):
    save = write_checkpoint(site.scratch / "runs/ft", 100)
    original = contents(save)
    far.configure(lasting=True)
    words = ("promote", save, "--to", "far:work")
    asleep = site.outside / "asleep"
    script = f"""case "$*" in copy*--ignore-existing*)
        touch {asleep}; while test -e {asleep}; do sleep 0.1; done;; esac; exec /usr/bin/rclone "$@"
    """
    # With a scratch of its own, nobody waits for it.
    env = with_fake(site, far, "rclone", script) | {"SCRATCH": site.outside}
    late = far.start(*words, env=env)
    late.wait_until(asleep.exists, "it is about to send")

    item = far.send(*words, "--move")
    asleep.unlink()

    late.wait(4)
    assert contents(item) == original
    far.run("verify", far.at(item))


@pytest.mark.parametrize("kind", ["s3"])
def test_an_upload_outlasts_a_rival_that_puts_its_mark_and_gives_way(site, far, model):
    marks, sent = far.pulled / "tiny/.stage", site.outside / "sent"
    # The rival's mark is there only for the listing that checks the files which were sent.
    script = f"""case "$*" in
      copy*--ignore-existing*) test -e {sent}.once || touch {sent} {sent}.once;;
      lsjson*--recursive*tiny) if rm {sent} 2>/dev/null; then
        touch {marks}/rival; sleep 0.3; /usr/bin/rclone "$@"; rm {marks}/rival; exec sleep 0.3
      fi;;
    esac; exec /usr/bin/rclone "$@"
    """

    result = far.run("pull", model, "--to", "far:fast", env=with_fake(site, far, "rclone", script))

    assert "another process has taken over" in result.err
    assert contents(far.path_of(result.lines[0])) == contents(model)
    assert not far.leftovers()


@one_kind
def test_d3_a_move_is_undone_if_the_far_copy_changes_after_it_was_read(site, far):
    save = write_checkpoint(site.scratch / "runs/ft", 100)
    original = contents(save)
    far.configure(lasting=True)
    words = ("promote", save, "--to", "far:work", "--move")

    with paused_once_gone(site, save, *words, env=far.environment) as process:
        (far.promoted / "ft/checkpoint-100/optimizer.pt").unlink()

    process.wait(4)
    assert contents(save) == original


@pytest.mark.parametrize("kind", ["s3"])
def test_d3_a_save_that_changes_while_its_far_copy_is_read_stays(site, far):
    save = write_checkpoint(site.scratch / "runs/ft", 100)
    far.configure(lasting=True)
    published = far.promoted / "ft/checkpoint-100/.stage/manifest.jsonl"
    script = f"""test -e {published} && ! test -e {save}/late && echo >{save}/late
        exec /usr/bin/rclone "$@"
    """
    env = with_fake(site, far, "rclone", script)

    far.run("promote", save, "--to", "far:work", "--move", env=env, code=4)

    assert (save / "late").exists()


@one_kind
def test_a_link_with_a_drafts_name_is_not_cleared_through(far, large):
    process = far.start("pull", large, "--to", "far:fast", *SLOWLY)
    process.wait_until(lambda: partial_file(far.root), "the draft has begun")
    process.send(signal.SIGTERM)
    process.wait(75)
    results = write(far.root / "work/results/table.csv")
    (draft,) = far.pulled.iterdir()
    draft.with_name(draft.name + "0").symlink_to(results.parent)
    far.own()

    far.run("pull", large, "--to", "far:fast")

    assert results.exists()
    assert contents(far.pulled / "large") == contents(large)


@one_kind
def test_an_rsync_that_the_cpu_limit_ends_is_exit_75(site, far, model):
    script = 'case "$*" in *--append*) kill -KILL $$;; esac; exec /usr/bin/rsync "$@"'

    far.run("pull", model, "--to", "far", env=with_fake(site, far, "rsync", script), code=75)


@one_kind
def test_what_vanishes_from_a_listed_folder_is_no_failure(site, far, model):
    """As the draft of another upload does. rsync then exits with 24."""
    script = '/usr/bin/rsync "$@" || exit; case "$*" in *--dry-run*) exit 24;; esac'

    item = far.send("pull", model, "--to", "far", env=with_fake(site, far, "rsync", script))

    assert contents(item) == contents(model)


@pytest.mark.parametrize("kind", ["s3"])
def test_a_file_that_rclone_passes_over_is_missed(site, far, model):
    """It exits with 0 if it cannot find a file of its list."""
    far.run("copy", model, "far:work/copy")
    write(model / "new.txt")
    env = with_fake(
        site, far, "rclone", '[ "$1" = copy ] && [ -z "${*##*-- /*}" ] || exec /usr/bin/rclone "$@"'
    )

    far.run("copy", model / "new.txt", "far:work/lone.txt", env=env, code=4)
    far.run("copy", model, "far:work/copy", "--update", env=env, code=4)


@pytest.mark.parametrize("kind", ["s3"])
def test_rclones_variables_cannot_leave_files_out(site, far):
    source = write_model(far.root / "work/plain")
    env = {"RCLONE_EXCLUDE": "*.json", "RCLONE_PROGRESS": "true", "RCLONE_DRY_RUN": "true"}

    assert contents(far.run("copy", "far:work/plain", "back", env=env).path) == contents(source)


@pytest.mark.parametrize("kind", ["login"])
def test_nothing_is_sent_within_the_tick_of_a_fresh_file(site, far):
    """Or a change in that tick would reach the manifest, and not the copy."""
    backing, lustre = site.outside / "backing", site.outside / "lustre"
    for folder in (backing / "work", lustre):
        folder.mkdir(parents=True)
    site.cleanup.enter_context(mount_imitation(backing, lustre))
    began = site.outside / "began"
    script = f'case "$*" in *--append*) date +%s.%N >{began};; esac; exec /usr/bin/rsync "$@"'
    env = with_fake(site, far, "rsync", script)
    time.sleep(1 - time.time() % 1)
    file = write(lustre / "work/fresh/a.txt")

    far.run("copy", file.parent, "far:work", env=env)

    assert float(began.read_text()) >= file.stat().st_ctime + 1


@pytest.mark.parametrize("kind", ["login", "s3"])
@pytest.mark.parametrize("what", ["folder", "file", "forced", "new_copy", "old_copy"])
def test_no_far_file_is_read_within_the_second_of_its_listing(site, far, kind, what):
    """Or a change in that second would not show in the listing that follows the reading."""
    save = write_checkpoint(site.scratch / "runs/ft", 100)
    far.configure(lasting=True)
    write(far.root / "work/fresh/a.txt")
    promote = ("promote", save, "--to", "far:work")
    if what in ("forced", "old_copy"):
        far.run(*promote)
    words = {
        "folder": ("copy", "far:work/fresh", "back"),
        "file": ("copy", "far:work/fresh/a.txt", "back.txt"),
        "forced": ("pull", "far:work/checkpoints/ft/checkpoint-100", "--force"),
    }.get(what, (*promote, "--move"))
    program = "rclone" if kind == "s3" else "rsync"
    log = site.outside / "calls"
    script = f"""echo "$(date +%s.%N) began" >>{log}; /usr/bin/{program} "$@"; code=$?
        echo "$(date +%s.%N) ended" >>{log}; exit $code"""

    far.run(*words, env=with_fake(site, far, program, script) | {"TZ": "HST10"})

    # The local copy has waits of its own, but they are short on this storage.
    events = [line.split() for line in log.read_text().splitlines()]
    pauses = [float(b[0]) - float(a[0]) for a, b in itertools.pairwise(events) if b[1] == "began"]
    assert max(pauses) >= 1


@pytest.mark.parametrize("kind", ["login"])
def test_a_forced_item_that_changes_while_it_is_fetched_is_not_published(site, far, model):
    write(model / "notes.txt", "old\n")
    item = far.send("pull", model, "--to", "far:fast")
    script = f"""/usr/bin/rsync "$@"; code=$?
        case "$*" in *progress2*) echo new >{item}/notes.txt;; esac
        exit $code"""
    env = with_fake(site, far, "rsync", script)

    assert "changed" in far.run("pull", far.at(item), "--force", env=env, code=4).err
    assert not site.json("ls")["items"]


@one_kind
def test_a_refused_login_is_not_tried_again(site, far, model):
    log = site.outside / "logins"
    script = (
        f'case "$*" in *Master=yes*) echo >>{log};; esac; exec {far.server.folder}/bin/ssh "$@"'
    )

    far.run("copy", model, "password:/a/b/c/d", env=with_fake(site, far, "ssh", script), code=6)

    assert log.read_text() == "\n"
