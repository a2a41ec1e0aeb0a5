"""No name or stored text can move a terminal's cursor, forge a line of a log or break the JSON."""

import json
import os
import pty
import tty
import unicodedata
from contextlib import suppress

import pytest

from support.lifecycle import write_data
from support.matrix import once
from support.samples import write, write_checkpoint, write_json
from support.site import Site, Word
from support.trees import age, flip_byte

pytestmark = once

# A line break, a return, ESC, DEL, the C1 form of "ESC [", two marks of direction, a line
# separator, and a byte that is not UTF-8.
NASTY = "a\nforged\r\x1b[2J\x7f\x9b\u202e\u2066\u2028\udcffz"
ESCAPED = r"\xe2\x81\xa6\xe2\x80\xa8"  # Part of it, as people are shown it.
METRIC = "eval_\0" + NASTY[:-2]


def assert_is_tame(text: str) -> None:
    wild = {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl")} - {"\n"}
    assert not wild, ascii(text)
    assert "\nforged" not in text


def shown_on_a_terminal(site: Site, *words: Word) -> tuple[str, str]:
    """Standard output, which is a terminal, and standard error."""
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    process = site.start(*words, stdout=terminal, env={"TERM": "xterm", "NO_COLOR": "1"})
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as stream:
        while chunk := stream.read(4096):  # Ends with EIO once the program has gone.
            shown += chunk
    return os.fsdecode(shown), process.wait(None).err


@pytest.fixture
def commands(site):
    """In an order in which each has something to say of a nasty name."""
    source = write_data(site.work / NASTY)
    os.mkfifo(source / f"{NASTY}.fifo")
    damaged = site.pull(source, "--as", f"{NASTY}-damaged")
    flip_byte(damaged / f"{NASTY}.dat")
    item, run = site.pulled / NASTY, site.scratch / NASTY
    for step in (1, 2):
        save = write_checkpoint(run, step, log_history=[{"step": step, METRIC: 1.0}])
        age(save, 38 - step)
    write_json(site.work / "stage.yaml", {"names": {"it": f"work:{NASTY[:-2]}"}, NASTY[:-2]: 1})
    write(site.fast / f".stage/items/{NASTY}.json", NASTY.encode(errors="surrogateescape"))
    return [
        ["pull", source, "--dry-run"],
        ["pull", source],
        ["pull", source / "absent"],
        ["copy", source, site.home / NASTY],
        ["verify", damaged],
        ["verify", damaged, "--repair"],
        ["sums", item],
        ["share", source, "--dry-run"],
        ["ls"],
        ["ls", run],
        ["latest", run],
        ["track", run, "--keep-last", "1"],
        ["status"],
        ["sweep"],
        ["promote", run],
        ["pin", item],
        ["rm", item],
        ["unpin", item],
        ["rm", item],
        ["restore"],
        ["restore", item],
        ["forget", run],
        ["untrack", run],
        ["config"],
    ]


def test_every_command_escapes_them_on_a_terminal_in_messages_and_in_logs(site, commands):
    log = site.outside / "log"
    for words in commands:
        out, err = shown_on_a_terminal(site, *words, "--verbose", "--log-file", log)

        assert_is_tame(out + err)
        assert ESCAPED in out + err, words

    history = list(site.home.glob("state/stage/history/*"))
    assert history
    for path in (log, *history):
        assert_is_tame(os.fsdecode(path.read_bytes()))


def test_every_command_escapes_them_in_json_and_loses_nothing(site, commands):
    documents = []
    for words in commands:
        result = site.run(*words, "--json", code=None)

        assert_is_tame(result.out + result.err)
        assert result.out or result.code != 0
        documents.append(result.json if result.out else None)

    assert documents[1]["path"] == str(site.pulled / NASTY)
    assert json.dumps(METRIC) in json.dumps(documents)


def test_a_script_gets_a_path_byte_for_byte(site):
    assert site.pull(write_data(site.work / NASTY)) == site.pulled / NASTY
