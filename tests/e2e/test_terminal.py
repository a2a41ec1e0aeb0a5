"""Tables and messages on a terminal: their width and their colour."""

import re
from collections import Counter

import pytest

from support.lifecycle import write_saves
from support.matrix import once
from support.samples import write_checkpoint
from support.terminal import on_a_terminal

pytestmark = once

ESCAPE = re.compile(r"\x1b\[[0-9;]*m")
LONG = "llama-3.3-70b-sft-lr2e-5-bs256-warmup100-cosine-seed17"


def shown(site, *words, **variables):
    return on_a_terminal(site, *words, stream="stdout", columns=80, env=variables)[1]


@pytest.fixture
def long_names(site, model):
    site.configure(tiers={"fast": {"budget": "800GiB", "max_files": 500000}})
    site.pull(model)
    site.pull(model, "--as", LONG)
    for name in ("a", LONG):
        write_saves(site.scratch / "runs" / name, 100, 200, days=0.5)
    site.promote(site.scratch / "runs" / LONG)
    site.run("track", site.scratch / "runs" / LONG, "--keep-last", "3", "--keep-best", "1")


@pytest.mark.parametrize("words", ["ls", "ls scratch:runs", f"ls scratch:runs/{LONG}", "status"])
def test_at_80_columns_no_cell_is_cut_or_lost(site, long_names, words):
    text = shown(site, *words.split(), NO_COLOR="1")

    assert all(len(line) <= 80 or len(line.split()) == 1 for line in text.splitlines()), text
    if words != "status":  # The disk's figures change from one moment to the next.
        lost = Counter(site.run(*words.split()).out.split()) - Counter(text.split())
        assert all(word == "TREND" or word.startswith("[#") for word in lost)


def test_a_long_name_gets_a_line_of_its_own_and_the_columns_stay_aligned(site, long_names):
    heading, short, name, rest = shown(site, "ls", "scratch:runs", NO_COLOR="1").splitlines()

    assert short.startswith("scratch:runs/a ")
    assert name == f"scratch:runs/{LONG}"
    assert heading.index("STATE") == short.index("complete") == rest.index("complete")


def test_a_usual_run_takes_one_line_for_each_checkpoint(site, run):
    for step in (100, 200):
        write_checkpoint(run, step, log_history=[{"step": step, "eval_loss": 100 / step}])

    lines = shown(site, "ls", run, NO_COLOR="1").splitlines()

    assert [line.split()[0] for line in lines] == ["CHECKPOINT", "checkpoint-100", "checkpoint-200"]
    assert "eval_loss=0.5 best" in lines[2]


def test_colour_is_for_a_terminal_whose_user_allows_it(site, model):
    site.pull(model)
    plain = shown(site, "ls", NO_COLOR="1")

    coloured = shown(site, "ls")

    assert "\x1b[32mcomplete\x1b[0m" in coloured
    assert ESCAPE.sub("", coloured) == plain == shown(site, "ls", TERM="dumb")
    assert shown(site, "ls", NO_COLOR="") == coloured
    assert "\x1b" not in site.run("ls", env={"TERM": "xterm"}).out + shown(site, "ls", "--json")


def test_an_error_is_coloured_on_a_terminal_but_not_in_the_log(site):
    _, text = on_a_terminal(site, "pull", "zebra", "--log-file", "log", code=3)

    assert "stage: \x1b[31merror:\x1b[0m " in text
    assert "\x1b" not in (site.outside / "log").read_text()
    assert "\x1b" not in on_a_terminal(site, "pull", "zebra", code=3, env={"NO_COLOR": "1"})[1]
