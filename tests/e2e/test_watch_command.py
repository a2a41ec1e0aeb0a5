"""`watch` stands in for its command: arguments, streams, signals, limits and exit code."""

import os
import pty
import signal
import sys
import time

import pytest

from support.lifecycle import steps_in
from support.matrix import once
from support.samples import PIECE, write_checkpoint
from support.site import SLOWLY
from support.waiting import wait_until
from support.watching import Watch

pytestmark = once

# Reports each signal by its number, and ends at SIGTERM.
LISTENER = """
import os, signal, sys
heard = {signal.Signals["SIG" + name] for name in ("HUP", "INT", "QUIT", "USR1", "USR2", "TERM")}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
print("begun", file=sys.stderr, flush=True)
while (number := signal.sigwait(heard)) != signal.SIGTERM:
    print(int(number), flush=True)
    print("heard", int(number), file=sys.stderr, flush=True)
"""


@pytest.fixture(autouse=True)
def _first_checkpoint(run):
    write_checkpoint(run, 1)


def test_the_commands_words_stay_text_and_its_output_is_its_own(site, run):
    words = ["", "--json", "--help", "--", "[a,b]", "++", "$(id) 'x'", "two\nlines", "\udcff"]

    result = site.run("watch", run, "--", "printf", "%s|", *words)

    assert result.out == "".join(f"{word}|" for word in words)


def test_the_exit_code_is_the_commands_and_the_last_promote_happens_anyway(site, run):
    for step, (script, code) in enumerate([("exit 7", 7), ("kill -KILL $$", 137)], start=2):
        save = write_checkpoint(site.outside, step)
        command = ["sh", "-c", f'mv "$1" "$2"; {script}', "sh", save, run]

        site.run("watch", run, "--interval", "1h", "--", *command, code=code)

        assert step in steps_in(site.promoted / "ft")


def test_the_command_starts_as_it_would_without_stage(site, run):
    shell = ["env", "--ignore-signal=HUP,CHLD", "prlimit", "--nofile=500:", "nice", "-n", "2"]
    probe = "umask; ulimit -n; nice; ionice; ls /proc/self/fd; env"
    signals = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]
    for command in ["sh", "-c", probe], signals:
        alone = site.spawn(*shell, *command, umask=0o27).wait().out

        assert site.run("watch", run, "--", *command, wrapper=shell, umask=0o27).out == alone


def test_it_copies_at_low_priority(site, run):
    watch = Watch(site, run)
    watch.process.wait_for_message("promoted")

    threads = [int(name) for name in os.listdir(f"/proc/{watch.process.pid}/task")]
    assert min(os.getpriority(os.PRIO_PROCESS, thread) for thread in threads) >= 10
    assert site.spawn("ionice", "-p", str(watch.process.pid)).wait().out == "best-effort: prio 7\n"
    watch.end()


def test_signals_go_to_the_command_and_cancel_no_copy(site, run):
    process = site.start("watch", run, *SLOWLY, "--", sys.executable, "-c", LISTENER)
    process.wait_for_message("begun")
    sent = [signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2]
    for number in sent:
        process.send(number)
        process.wait_for_message(f"heard {int(number)}\n")
    write_checkpoint(run, 2, 4 * PIECE)

    process.send(signal.SIGTERM)

    assert process.wait().lines == [str(int(number)) for number in sent]
    assert steps_in(site.promoted / "ft")[-1] == 2


def test_a_signal_for_the_whole_job_does_not_cancel_the_last_promote(site, run):
    write_checkpoint(run, 2, 4 * PIECE)
    command = ["sh", "-c", "echo begun >&2; exec sleep 600"]
    process = site.start("watch", run, *SLOWLY, "--", *command, start_new_session=True)
    process.wait_for_message("begun")

    os.killpg(process.pid, signal.SIGTERM)

    process.wait(128 + signal.SIGTERM)
    assert steps_in(site.promoted / "ft") == [2]


def test_one_signal_after_the_commands_end_does_not_cancel_the_last_promote(site, run):
    write_checkpoint(run, 2, 5 * PIECE)
    process = site.start("watch", run, "--bwlimit", "4M", "--", "sh", "-c", "echo over >&2")
    process.wait_for_message("over")
    process.wait_until(site.drafts, "it is copying")
    process.pause()
    time.sleep(1.5)  # Until then a signal counts as the command's.

    process.send(signal.SIGUSR1)
    process.resume()

    process.wait()
    assert steps_in(site.promoted / "ft") == [2]


def test_a_second_signal_stops_the_last_promote(site, run):
    write_checkpoint(run, 2, 10 * PIECE)
    process = site.start("watch", run, "--bwlimit", "1M", "--", "true")

    def has_stopped():
        process.send(signal.SIGTERM)
        return not process.is_running()

    process.wait_until(site.drafts, "it is copying")
    wait_until(has_stopped, "it has stopped")

    assert "stopped early" in process.wait(75).err


@pytest.fixture
def keys(cleanup):
    """The keyboard's end of a terminal, and the program's."""
    ends = pty.openpty()
    for end in ends:
        cleanup.callback(os.close, end)
    return ends


def test_a_key_reaches_a_command_that_has_left_the_process_group(site, run, keys):
    keyboard, terminal = keys
    command = ["timeout", "130", "sh", "-c", "echo begun >&2; exec sleep 130"]
    process = site.start("watch", run, "--", *command, wrapper=["setsid", "-c"], stdin=terminal)
    process.wait_for_message("begun")

    os.write(keyboard, b"\x03")

    process.wait(128 + signal.SIGINT)


def test_a_key_on_the_terminal_reaches_the_command_once(site, run, keys):
    keyboard, terminal = keys
    command = [sys.executable, "-c", LISTENER]
    process = site.start("watch", run, "--", *command, wrapper=["setsid", "-c"], stdin=terminal)
    process.wait_for_message("begun")

    process.pause()  # So that a second signal could not merge with the first.
    os.write(keyboard, b"\x03")
    process.wait_for_message("heard")
    process.resume()
    process.send(signal.SIGTERM)

    assert process.wait().lines == [str(int(signal.SIGINT))]
