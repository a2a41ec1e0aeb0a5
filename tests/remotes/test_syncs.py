"""What is synced on the far side of ssh, and of what a mover or a remote has left here."""

import os
import tempfile
from pathlib import Path

import pytest

from support.lifecycle import write_program
from support.samples import write, write_model
from support.site import ANN
from support.sshd import sshd
from support.trees import files, walk


@pytest.fixture(scope="module")
def sync_log():
    """A folder with a `sync` that notes its last argument in `log`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        note = f'for last; do :; done; printf "%s\\n" "$last" >>{folder}/log'
        write_program(folder / "sync", f'{note}; exec /usr/bin/sync "$@"')
        write(folder / "log", "").chmod(0o666)
        yield folder / "log"


@pytest.fixture
def ssh_server(site, sync_log):
    with sshd([f"SetEnv PATH={sync_log.parent}:/usr/bin:/bin"]) as server:
        yield server


def synced_there(far, log, *words):
    write(log, "")
    far.run(*words)
    paths = [Path(line) for line in log.read_text().splitlines()]
    return ["the draft" if path.name.startswith(".stage-draft-") else path for path in paths]


def synced_here(site, far, *words, wrapper=()):
    log = site.local / "strace.log"
    trace = ["/usr/bin/strace", "-f", "-y", "-b", "execve", "-e", "trace=fsync", "-o", log]
    far.run(*words, engine="threads", wrapper=[*wrapper, *trace])
    return log.read_text()


@pytest.mark.parametrize("kind", ["login"])
def test_a_host_with_a_shell_syncs_what_was_sent_and_then_its_name(far, model, sync_log):
    work, copy = far.root / "work", ("copy", model, "far:work/copy")
    assert synced_there(far, sync_log, *copy) == ["the draft", work]

    lone = ("copy", model / "config.json", "far:work/lone.json")
    assert synced_there(far, sync_log, *lone) == ["the draft", work]

    write_model(model, seed=1)
    assert synced_there(far, sync_log, *copy, "--update") == [work / "copy", work / "copy/.stage"]


@pytest.mark.parametrize("kind", ["login"])
def test_it_syncs_what_a_killed_run_may_have_published(far, model, sync_log):
    far.configure(lasting=True)
    copy, promote = ("copy", model, "far:work/copy"), ("promote", model, "--to", "far")
    far.run(*copy)
    item = far.send(*promote)

    assert synced_there(far, sync_log, *copy) == [far.root / "work/copy", far.root / "work"]
    assert synced_there(far, sync_log, *promote, "--move") == [item, item.parent]

    lone = ("copy", write(model.parent / "lone.json", "{}"), "far:work/lone.json")
    far.run(*lone)
    assert synced_there(far, sync_log, *lone) == [far.root / "work/lone.json", far.root / "work"]


@pytest.mark.parametrize("kind", ["login"])
def test_it_syncs_an_item_that_was_repaired(far, model, sync_log):
    item = far.send("pull", model, "--to", "far:fast")
    (item / "config.json").unlink()

    assert synced_there(far, sync_log, "verify", far.at(item), "--repair") == ["the draft", item]


@pytest.mark.parametrize("kind", ["mover"])
def test_what_is_packed_for_sending_is_synced_since_a_later_run_would_trust_it(site, far, model):
    write(model / "notes/first.txt", "text")

    log = synced_here(site, far, "copy", model, "far:work/copy", "--compress")

    assert "/model.safetensors" in log
    assert "/notes>" in log


@pytest.mark.parametrize("kind", ["mover"])
def test_what_a_mover_has_written_here_is_synced_before_it_joins_the_draft(site, far, model):
    for path in walk(site.root):
        os.lchown(path, ANN.uid, ANN.uid)

    log = synced_here(site, far, "pull", model, "--via", "far", wrapper=far.server.inside(True))

    as_it_left_them = "".join(line for line in log.splitlines() if "/item/" not in line)
    assert [name for name in files(model) if f"/{name}>" not in as_it_left_them] == []


@pytest.mark.parametrize("kind", ["mover"])
def test_an_item_that_a_killed_fetch_may_have_published_is_synced(site, far):
    write_model(far.root / "work/tiny")
    far.run("pull", "far:work/tiny")

    assert f"<{site.pulled}>" in synced_here(site, far, "pull", "far:work/tiny")
