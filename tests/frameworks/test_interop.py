"""Every supported framework judges what `stage` does with, and says about, its real output."""

import os
import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from frameworks.cases import CASES, Case
from frameworks.damage import damage
from frameworks.worker import CallError, Worker
from support.trees import contents, files

pytestmark = pytest.mark.interop

once = pytest.mark.parametrize("engine", [""], ids=["auto"])

GGUF_ALIGNMENT = 32


@dataclass(frozen=True)
class Output:
    case: Case
    worker: Worker
    run: Path
    values: object

    def copy_to(self, run):
        shutil.rmtree(run, ignore_errors=True)
        shutil.copytree(self.run, run, symlinks=True)

    def load(self, path):
        return self.case.load(self.worker, path)

    def is_restored_from(self, path):
        try:
            return self.case.load_save(self.worker, path) == self.values
        except CallError:
            return False


def new_worker():
    """Each case has a worker of its own, since some frameworks cannot share a process."""
    return closing(Worker(os.environ["STAGE_FRAMEWORKS_PYTHON"]))


@pytest.fixture(scope="module", params=CASES)
def output(request, tmp_path_factory):
    case, run = CASES[request.param], tmp_path_factory.mktemp("output") / "ft"
    with new_worker() as worker:
        output = Output(case, worker, run, case.save(worker, run))
        assert case.load_save(worker, run / case.newest) == output.values
        yield output


def files_of(save):
    """A save is a folder, a file, or the prefix of a set of files."""
    if save.is_dir():
        return sorted(files(save).values())
    return [save] if save.exists() else sorted(save.parent.glob(f"{save.name}.*"))


def is_listed_as_complete(site, run, save):
    result = site.run("ls", run, "--json", code=None)
    assert result.code in (0, 3, 4), result
    rows = result.json.get("checkpoints", []) if result.code == 0 else []
    return any(Path(row["path"]) == save and row["state"] == "complete" for row in rows)


def test_the_run_is_understood(site, run, output):
    case = output.case
    output.copy_to(run)

    rows = site.json("ls", run)["checkpoints"]
    latest = site.json("latest", run, *([] if case.resumable else ["--loadable"]))

    assert {(row["state"], row["resumable"]) for row in rows} == {("complete", case.resumable)}
    assert {Path(row["path"]): row["step"] for row in rows}[run / case.newest] == case.step
    assert latest["step"] == case.step
    assert output.load(latest["path"]) == output.values
    assert Path(latest["save"]) == run / case.newest


def test_it_is_promoted_pulled_back_and_loaded(site, run, output):
    output.copy_to(run)

    promoted = site.promote(run)
    shutil.rmtree(run)
    assert promoted.is_relative_to(site.promoted)
    assert output.load(promoted) == output.values

    pulled = site.pull(promoted, "--to", "scratch:restart")
    shutil.rmtree(site.promoted)
    assert pulled.is_relative_to(site.scratch / "restart")
    assert output.load(pulled) == output.values


@once
def test_it_is_resumed_from_a_packed_copy(site, run, output):
    output.copy_to(run)

    packed = site.promote(run, "--compress")
    shutil.rmtree(run)

    assert output.load(site.pull(packed)) == output.values
    flags = [] if output.case.resumable else ["--loadable"]
    assert output.load(site.latest(packed, *flags)) == output.values


@once
def test_a_save_that_lacks_something_is_never_complete(site, run, output):
    """Whatever `stage` still calls complete, the framework must restore with the same values."""
    save = run / output.case.newest
    output.copy_to(run)
    assert is_listed_as_complete(site, run, save)

    caught, missed = 0, []
    for file in files_of(save):
        for how in "removed", "emptied", "halved", "a byte short":
            output.copy_to(run)
            damage(file, how)
            if not is_listed_as_complete(site, run, save):
                caught += 1
            elif not output.is_restored_from(save):
                missed.append(f"{file.relative_to(run)} {how}")

    assert not missed, "called complete with\n" + "\n".join(missed)
    assert caught > 0


@once
@pytest.mark.parametrize("case", ["deepspeed-zero3", "dcp"])
def test_weights_only_is_refused_where_the_weights_cannot_be_split_off(site, run, case):
    with new_worker() as worker:
        CASES[case].save(worker, run)

    result = site.run("promote", run, "--weights-only", code=2)

    assert "weights" in result.err
    assert not list(site.promoted.glob("*/[!.]*"))


@once
@pytest.mark.parametrize("name", ["deepspeed-zero2", "deepspeed-zero3"])
def test_deepspeed_loads_the_save_before_one_that_its_pointer_names_but_is_cut(site, run, name):
    case = CASES[name]
    with new_worker() as worker:
        newest = case.save(worker, run)
        previous = case.load_save(worker, run / "global_step2")
        damage(next((run / case.newest).glob("*rank_1_*optim_states.pt")), "halved")
        before = contents(run)

        printed = site.latest(run)

        assert case.load(worker, printed) == previous != newest
    assert not printed.is_relative_to(run)
    assert contents(run) == before
    assert Path(site.json("latest", run)["save"]) == run / "global_step2"


@once
def test_best_reads_the_metrics_of_orbax(site, run):
    with new_worker() as worker:
        worker.call("orbax.save", run)

    assert site.promote(run, "--best", "--metric", "score", "--mode", "max").name == "4"


@once
def test_two_lightning_runs_in_one_folder_need_an_order(site, run):
    with new_worker() as worker:
        weights = worker.call("lightning.save", run, restarted=True)

        refusal = site.run("latest", run, code=2)

        assert "last-v1.ckpt and last.ckpt" in refusal.err
        assert worker.call("lightning.load", site.latest(run, "--order", "step")) == weights
        assert worker.call("lightning.load", site.promote(run)) == weights


def test_a_gguf_file_is_promoted_pulled_back_and_read_but_not_if_it_is_cut(site, run):
    file = run / "tiny.gguf"
    with new_worker() as worker:
        tensors = worker.call("gguf.save", run)
        assert worker.call("gguf.load", site.pull(site.promote(file))) == tensors
        packed = site.promote(file, "--compress")
        assert worker.call("gguf.load", site.pull(packed, "--to", "scratch")) == tensors

        damage(file, "a byte short")  # Only padding is lost.
        assert worker.call("gguf.load", site.pull(file)) == tensors

    whole_bytes = file.stat().st_size + 1
    for size in whole_bytes - GGUF_ALIGNMENT, whole_bytes // 2, 0:
        os.truncate(file, size)
        assert file.name in site.run("promote", file, code=4).err
