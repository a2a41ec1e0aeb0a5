"""With `--json`, a failure prints one document, which has the field `error`."""

import signal

import pytest

from support.lifecycle import DUE_DAYS, limit_work, write_saves
from support.matrix import once
from support.samples import write, write_checkpoint, write_model
from support.teamwork import keep_private
from support.trees import cut_tail, flip_byte

pytestmark = once

KINDS = {1: "io", 2: "usage", 3: "not_found", 4: "damaged", 5: "no_room", 6: "denied"}


def failure(site, command, *words, code):
    """The document of a command that fails, whose `error` agrees with the rest of the output."""
    result = site.run(command, "--json", *words, code=code)
    error = result.json["error"]
    assert set(error) == {"exit_code", "kind", "message", "remedy", "path", "detail"}
    assert (error["exit_code"], error["kind"]) == (code, KINDS[code])
    assert error["message"]
    assert error["message"] in result.err.replace("\nstage: cause", "")
    return result.json


@pytest.mark.parametrize("command", ["pull", "promote", "latest", "verify", "ls", "show", "rm"])
def test_what_is_absent_is_named(site, command):
    absent = site.work / "absent"

    assert failure(site, command, absent, code=3)["error"]["path"] == str(absent)
    assert site.run(command, absent, code=3).out == ""


@pytest.mark.parametrize(
    "words",
    [["pull"], ["pull", "x", "--no-such-flag"], ["ls", "--jobs", "many"], ["du", "no-such-tier"]],
    ids=" ".join,
)
def test_wrong_usage_is_a_document_too(site, words):
    assert list(failure(site, *words, code=2)) == ["error"]


def test_a_mistake_in_the_settings_is_a_document_too(site):
    settings = write(site.configure(), "jobs: many\n")

    assert str(settings) in failure(site, "status", code=2)["error"]["message"]


def test_a_damaged_source_names_the_file(site, model):
    cut_tail(model / "model.safetensors")

    error = failure(site, "pull", model, code=4)["error"]

    assert error["path"] == str(model / "model.safetensors")


def test_no_room_comes_with_a_remedy(site, model):
    site.configure(tiers={"fast": {"budget": "1K"}})

    assert failure(site, "pull", model, code=5)["error"]["remedy"]


def test_a_refusal_names_what_is_closed(team):
    private = keep_private(team.ann, write_model(team.ann.work / "private"))

    assert failure(team.bob, "pull", private, code=6)["error"]["path"].startswith(str(private))


def test_a_stop_is_a_document_too(site, large_model):
    process = site.start_midway("pull", large_model, "--json")

    process.send(signal.SIGTERM)

    error = process.wait(75).json["error"]
    assert (error["exit_code"], error["kind"]) == (75, "stopped")


def test_a_path_keeps_its_bytes(site):
    absent = site.work / 'a "b"\n\udcff'

    assert site.json("pull", absent, code=3)["error"]["path"] == str(absent)


def test_the_report_of_verify_gains_the_field(site, model):
    item = site.pull(model)
    whole = site.json("verify", item)
    flip_byte(item / "model.safetensors")

    report = failure(site, "verify", item, code=4)

    assert "error" not in whole
    assert set(report) == {*whole, "error"}
    assert report["error"]["path"].startswith(str(item))


def test_the_report_of_a_sweep_gains_the_field(site, run):
    (save,) = write_saves(run, 1, days=DUE_DAYS)
    limit_work(site, "1M", "1M")
    site.run("track", run)

    report = failure(site, "sweep", code=5)

    assert [risk["path"] for risk in report["at_risk"]] == [report["error"]["path"]] == [str(save)]


def test_the_report_of_share_gains_the_field(team):
    private = keep_private(team.ann, write_model(team.ann.work / "private"))

    assert len(failure(team.ann, "share", private, "--check", code=6)) > 1


def test_a_watch_tells_its_commands_failure_from_its_own(site, run):
    write_checkpoint(run, 1)

    report = site.run("watch", run, "--json", "--", "sh", "-c", "exit 5", code=5).json

    assert (report["error"]["exit_code"], report["error"]["kind"]) == (5, "command")
    assert report["path"] == str(site.promoted / "ft/checkpoint-1")

    write_checkpoint(run, 2)
    limit_work(site, "1M", "1M")
    assert failure(site, "watch", run, "--", "true", code=5)["command_exit_code"] == 0


def test_a_json_that_belongs_to_the_watched_command_asks_for_no_document(site, run):
    assert site.run("watch", run, "--no-such-flag", "--", "echo", "--json", code=2).out == ""
