"""What goes to standard output, standard error and the log; --dry-run; and wrong usage."""

import os
import re

import pytest

from support.matrix import once
from support.samples import PIECE, write, write_model
from support.site import SLOWLY
from support.terminal import on_a_terminal
from support.trees import contents, names, stamps, total_bytes

pytestmark = once

COMMANDS = [
    "pull",
    "promote",
    "copy",
    "verify",
    "sums",
    "share",
    "ls",
    "config",
    "latest",
    "forget",
]


def transfer_words(site, command, source):
    return [command, source, *([site.scratch / "new/copy"] if command == "copy" else [])]


@pytest.mark.parametrize("command", ["pull", "promote", "copy"])
def test_the_json_of_a_transfer_counts_what_this_call_moved(site, model, command):
    words = transfer_words(site, command, model)

    first, second = site.json(*words), site.json(*words)

    assert first["path"] == first["item"] == second["path"] == str(site.run(*words).path)
    assert first["engine"] in ("uring", "threads")
    for report, copied in ((first, total_bytes(model)), (second, 0)):
        assert (report["files"], report["bytes_total"]) == (2, total_bytes(model))
        assert report["bytes_copied"] == copied


@pytest.mark.parametrize("command", ["pull", "promote", "copy"])
def test_a_dry_run_writes_nothing_and_plans_what_a_real_run_does(site, model, command):
    words = transfer_words(site, command, model)
    before = stamps(site.root)

    text = site.run(*words, "--dry-run", env={"SLURM_JOB_ID": "7"}).out
    plan = site.json(*words, "--dry-run")

    assert stamps(site.root) == before
    assert plan["item"] in text
    assert plan["reason"] in text
    assert site.json(*words) == plan | {"dry_run": False}


@pytest.mark.parametrize("situation", ["unchanged", "file-lost", "new-version"])
def test_a_dry_run_foresees_what_a_later_pull_does(site, model, situation):
    item = site.pull(model)
    if situation == "file-lost":
        (item / "config.json").unlink()
    elif situation == "new-version":
        write_model(model, seed=1)
    before = stamps(site.root)

    plan = site.json("pull", model, "--dry-run")

    assert stamps(site.root) == before
    report = site.json("pull", model)
    assert [report[key] for key in ("action", "bytes_copied")] == [
        plan[key] for key in ("action", "bytes_copied")
    ]
    # A version's ID comes from a hash that only the copy itself takes.
    assert report["path"].partition("@")[:2] == plan["path"].partition("@")[:2]


def test_quiet_keeps_only_warnings_and_verbose_says_more(site, model):
    assert site.run("pull", model, "--quiet").err == ""
    usual, verbose = site.run("pull", model), site.run("pull", model, "--verbose")
    assert usual.out == verbose.out
    assert len(verbose.err) > len(usual.err) > 0
    os.mkfifo(model / "pipe")
    assert "warning" in site.run("pull", model, "--quiet").err


def test_the_log_file_gains_every_message_with_its_time(site, model):
    log = write(site.outside / "stage.log", "earlier\n")

    item = site.pull(model, "--quiet", "--log-file", "stage.log")
    site.run("pull", "nothing", "--log-file", log, code=3)

    earlier, *lines = log.read_text().splitlines()
    assert earlier == "earlier"
    assert all(re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", line) for line in lines)
    assert any(str(item) in line for line in lines)
    assert any("error" in line and "nothing" in line for line in lines)


def test_a_log_file_that_cannot_be_opened_is_named(site, model):
    result = site.run("pull", model, "--log-file", "absent/stage.log", code=None)

    assert result.code != 0
    assert "absent/stage.log" in result.err


@pytest.mark.parametrize("columns", [100, 40])
def test_a_terminal_gets_a_bar_that_fits_and_is_cleared(site, columns):
    source = write_model(site.work / "large", 4 * PIECE)

    result, shown = on_a_terminal(site, "pull", source, *SLOWLY, columns=columns)

    assert result.path == site.pulled / "large"
    bars = re.findall(r"\r([^\r\n]+)\x1b\[K", shown)
    assert len(bars) >= 2
    assert all("%" in bar and len(bar) < columns for bar in bars)
    if columns == 100:
        assert any(re.search(r"\[#+-+\] \d+%.*B/s .* left", bar) for bar in bars)
    assert "\r\x1b[Kstage: " in shown


def test_quiet_shows_no_bar(site):
    source = write_model(site.work / "large", 2 * PIECE)

    assert on_a_terminal(site, "pull", source, *SLOWLY, "--quiet")[1] == ""


def test_a_job_log_gets_plain_lines_of_progress(site, large_model):
    process = site.start("pull", large_model, "--bwlimit", "2M")

    process.wait_for_message(" left\n")

    assert re.fullmatch(r"(stage: copying \d+% [ -~]* left\n)+", process.err)


def test_a_name_cannot_write_control_characters_to_the_terminal(site, model):
    os.mkfifo(model / "\x1b[2Jpipe")

    result = site.run("pull", model)

    assert "pipe" in result.err
    assert "\x1b" not in result.err


def test_a_path_that_cannot_be_printed_is_a_failure(site, model):
    with open("/dev/full", "wb") as full:
        assert site.run("pull", model, stdout=full, code=None).code in (1, 5)


def test_a_closed_standard_error_does_no_harm(site, model):
    item = site.pull(model, "--verbose", wrapper=["sh", "-c", 'exec "$@" 2>&-', "sh"])

    assert contents(item) == contents(model)


def test_help_lists_every_command_and_each_has_an_example(site):
    overview = site.run("--help", engine="").out

    for command in COMMANDS:
        assert re.search(rf"^ +{command} ", overview, re.MULTILINE)
        assert f"stage {command}" in site.run(command, "--help").out.partition("Example")[2]
    assert re.fullmatch(r"stage \d+\.\d+\.\d+\n", site.run("--version", engine="").out)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "command"),
        (["push", "tiny"], "push"),
        (["pull"], "SOURCE"),
        (["pull", ""], "empty"),
        (["pull", "tiny", "fast"], "--to"),
        (["pull", "tiny", "--to", ""], "empty"),
        (["pull", "tiny", "--fast"], "--fast"),
        (["pull", "tiny", "--as", "../up"], "../up"),
        (["pull", "tiny", "--as", ".stage"], ".stage"),
        (["pull", "tiny", "--engine", "aio"], "aio"),
        (["pull", "tiny", "--jobs", "0"], "jobs"),
        (["pull", "tiny", "--bwlimit", "fast"], "bwlimit"),
        (["copy", "tiny"], "DEST"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_wrong_usage_names_its_cause_and_does_nothing(site, model, words, cause):
    result = site.run(*words, engine="", code=2)

    assert result.out == ""
    assert cause in result.err
    assert names(site.pulled) == names(site.outside) == []
