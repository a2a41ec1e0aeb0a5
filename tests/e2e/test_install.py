"""What is installed around the program: man pages, completions and module files.

They are those of the archive in $STAGE_UNPACKED, or else of `cmake --install`.
"""

import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest

from support.matrix import once
from support.samples import write, write_model
from support.waiting import PATIENCE_SECONDS

pytestmark = once

SHELLS = {
    "bash": (["bash", "--norc"], "source {share}/bash-completion/completions/stage"),
    "zsh": (
        ["zsh", "--no-rcs"],
        "fpath=({share}/zsh/site-functions $fpath); autoload compinit; compinit -u -D",
    ),
}


@pytest.fixture
def prefix(spare):
    """It has been moved since it was installed."""
    first = spare / "first"
    if "STAGE_UNPACKED" in os.environ:
        shutil.copytree(os.environ["STAGE_UNPACKED"], first)
    else:
        build = Path(os.environ["STAGE_PROGRAM"]).parent
        subprocess.run(["cmake", "--install", build, "--prefix", first], check=True)
    return first.rename(spare / "moved")


def flags_in(text):
    return set(re.findall(r"^ +(?:-[a-z], )?(--[a-z-]+)", text, re.M)) - {"--help", "--version"}


def test_each_command_has_a_man_page_with_the_flags_and_the_example_of_its_help(site, prefix):
    commands = site.run("complete", "--", "stage", "", engine="").out.split()
    assert {"pull", "doctor", "bench"} < set(commands)
    for words in [[], *([command] for command in commands)]:
        usage = site.run(*words, "--help", engine="").out
        variables = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "MANWIDTH": "200"}
        page = site.spawn("man", "--warnings", "-".join(["stage", *words]), env=variables).wait()

        assert page.err == ""
        assert flags_in(usage) <= flags_in(page.out)
        example = usage.partition("Example:")[2].replace("\\\n", " ")
        assert "stage " in example
        assert " ".join(example.split()) in " ".join(page.out.split())
        assert max(map(len, usage.splitlines())) <= 80, usage


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pro", ["promote"]),
        ("--config x pi", ["pin"]),
        ("pull --or", ["--or-source"]),
        ("pull --on", []),
        ("pull --to f", ["fast"]),
        ("pull --to=w", ["--to=work"]),
        ("pull --engine ", ["auto", "threads", "uring"]),
        ("pull --as ", []),
        ("pull --via ", ["mover", "slurm"]),
        ("pull model ti", ["tiny", "tinier"]),
        ("pull ck", ["ckpt"]),
        ("ls wo", ["work:"]),
        ("ls work:", ["work:models/"]),
        ("ls work:models/t", ["work:models/tiny/"]),
        ("ls mover:/", []),
        ("latest scr", ["scratch:", "scratch:runs/ft/"]),
        ("help pro", ["promote"]),
        ("bench l", ["local"]),
        ("schedule i", ["install"]),
        ("watch run -- py", []),
    ],
)
def test_what_is_offered(site, model, typed, offered):
    site.configure(names={"ckpt": "scratch:runs/ft"}, remotes={"mover": {"ssh": "127.0.0.1"}})
    site.pull(model, "--as", "tinier")
    site.run("track", write(site.scratch / "runs/ft/train.log").parents[1])
    write_model(site.work / "models/ti\x1b[2J")
    out = site.run("complete", "--", "stage", *typed.split(" "), engine="").out
    assert out.splitlines() == sorted(offered)


def type_into(site, command, keys):
    """Each line has been run by the time that the next is typed."""
    ours, theirs = pty.openpty()
    site.cleanup.callback(os.close, ours)
    variables = {"PATH": f"{site.program.parent}:/usr/bin:/bin", "TERM": "xterm"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    site.spawn("setsid", "--ctty", "--wait", *command, env=variables, **streams)
    os.close(theirs)
    shown = b""
    for number, line in enumerate(keys):
        os.write(ours, f"{line}\n".encode())
        os.write(ours, f"echo $((100 + {number}))th\n".encode())
        while f"{100 + number}th".encode() not in shown:
            assert select.select([ours], [], [], PATIENCE_SECONDS)[0], shown
            shown += os.read(ours, 4096)


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell_and_a_name_stays_text(site, prefix, model, shell):
    awkward = "a b$(touch x)'c"
    write_model(site.work / "models" / awkward)
    write(site.outside / "near.txt")
    command, setup = SHELLS[shell]
    lines = {
        "stage pu\tti\t--to fa\t": "pull|tiny|--to|fast",
        "stage ls wo\tmo\tt\t ": "ls|work:models/tiny/",
        "stage ls work:models/a\\ \t ": f"ls|work:models/{awkward}/",
        "stage pull a\t--engine=th\t": f"pull|{awkward}|--engine=threads",
        "stage copy ne\t": "copy|near.txt",
    }
    # The function records what the line would run.
    record = """stage() { if [[ $1 = complete ]]; then command stage "$@"; else
        (IFS='|'; printf '%s\\n' "$*" >> ran); fi; }"""

    keys = [setup.format(share=prefix / "share"), record, *lines]
    type_into(site, command, keys)

    assert (site.outside / "ran").read_text().splitlines() == list(lines.values())
    assert not (site.outside / "x").exists()


@pytest.mark.parametrize(
    "start",
    [
        pytest.param("/usr/share/lmod/lmod/init/bash", id="lmod"),
        pytest.param("$STAGE_MODULES/init/bash", id="tcl", marks=pytest.mark.system),
    ],
)
def test_the_module_loads_and_unloads(site, prefix, start):
    script = f"""source {os.path.expandvars(start)}
        module use {prefix}/share/modulefiles
        module load stage; command -v stage; man -w stage-pull
        module unload stage; command -v stage || echo gone"""
    out = site.spawn("bash", "-c", script, env={"PATH": "/usr/bin:/bin"}).wait().out
    assert out.split() == [f"{prefix}/bin/stage", f"{prefix}/share/man/man1/stage-pull.1", "gone"]
