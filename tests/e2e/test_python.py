"""The module `stage_hpc`, as the wheel in $STAGE_WHEEL installs it, or else from the source."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.matrix import once
from support.process import children_of
from support.samples import write, write_checkpoint, write_model
from support.site import SLOWLY
from support.trees import contents

ROOT = Path(__file__).parents[2]

pytestmark = [once, pytest.mark.xdist_group("python")]


@pytest.fixture(scope="module")
def python(program):
    """An interpreter, and its variables. With a wheel, `stage` is not even on its PATH."""
    if "STAGE_WHEEL" not in os.environ:
        yield sys.executable, {"PYTHONPATH": ROOT / "python", "PATH": program.parent}
        return
    with tempfile.TemporaryDirectory(prefix="stage-venv-") as venv:
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        install = [f"{venv}/bin/pip", "install", "--no-index", os.environ["STAGE_WHEEL"]]
        subprocess.run(install, check=True)
        version = subprocess.check_output(["stage", "--version"], env={"PATH": f"{venv}/bin"})
        assert f"-{version.split()[1].decode()}-" in Path(os.environ["STAGE_WHEEL"]).name
        yield f"{venv}/bin/python", {"PATH": "/nowhere"}


@pytest.fixture
def start(site, python):
    """Starts a script that prints the value of an expression, or what that raises, as JSON."""

    def start(expression):
        script = f"""
import json, pickle
from pathlib import Path
from stage_hpc import *
try:
    value = {expression}
except StageError as raised:
    error = pickle.loads(pickle.dumps(raised))  # As a pool of processes would pass it on.
    value = [type(error).__name__, error.exit_code, error.path, str(error)]
print(json.dumps(value, default=lambda path: {{"Path": str(path)}}))"""
        return site.spawn(python[0], "-B", "-c", script, env=python[1])

    return start


@pytest.fixture
def value_of(start):
    return lambda expression: start(expression).wait().json


def test_the_notebook_does_the_main_job(site, python, model, run):
    save = write_checkpoint(run, 1)
    write(run / "checkpoint-2/config.json", "{}")
    notebook = ROOT / "examples/notebook.py"

    lines = site.spawn(python[0], "-B", notebook, env=python[1] | {"MODEL": "tiny"}).wait().lines

    kept = site.promoted / "ft/checkpoint-1"
    assert lines == [
        f"load the model from {site.pulled / 'tiny'}",
        "step 1 is complete",
        "step 2 is writing",
        f"resume from {save}",
        f"kept {kept} from {save}",
    ]
    assert contents(site.pulled / "tiny") == contents(model)
    assert contents(kept) == contents(save)


def test_keywords_are_flags(site, value_of, run):
    write_checkpoint(run, 0)
    write_checkpoint(run, 1)
    flags = "step=0, to=['fast', Path('here')], as_='a', weights_only=True, move=False, tag=None"

    assert value_of(f"promote('scratch:runs/ft', {flags})") == {
        "Path": str(site.fast / "checkpoints/ft/a")
    }

    shown = value_of("show(Path('here/a'))")
    assert (shown["step"], shown["source"]) == (0, str(run / "checkpoint-0"))
    assert not (site.outside / "here/a/optimizer.pt").exists()
    assert value_of("ls()") == site.json("ls")


def test_a_new_run_has_no_latest(value_of):
    assert value_of("latest('scratch:runs/new', allow_none=True)") is None


@pytest.mark.parametrize("name", ["--help", "a b$(x)", "caf\udce9"])
def test_a_name_stays_a_name(site, value_of, name):
    source = write_model(site.work / "models" / name)
    assert contents(Path(value_of(f"pull({name!a}, as_='m')")["Path"])) == contents(source)


def test_a_path_object_is_never_a_name(site, value_of, model):
    assert value_of("pull(Path('tiny'))")[:2] == ["NotFoundError", 3]


def test_a_path_object_may_begin_in_the_home_folder(site, value_of):
    save = write_checkpoint(site.home / "run", 100)

    assert value_of("latest(Path('~/run'), allow_none=True)") == {"Path": str(save)}


@pytest.mark.parametrize("run", ["'$SCRATCH/runs/ft'", "Path('${SCRATCH}/runs/ft')"])
def test_a_variable_that_nothing_expanded_is_no_new_run(value_of, run):
    assert value_of(f"latest({run}, allow_none=True)")[0] == "UsageError"


def test_a_set_repeats_its_flag(value_of, model):
    copy = value_of("pull('tiny', exclude={'*.json', '*.txt'})")["Path"]

    assert [path.name for path in Path(copy).glob("[!.]*")] == ["model.safetensors"]


def test_a_module_that_pip_put_into_a_target_folder_finds_its_program(site):
    target = site.outside / "packages"
    shutil.copytree(ROOT / "python/stage_hpc", target / "stage_hpc")
    write(target / "stage_hpc-1.dist-info/METADATA", "Name: stage-hpc\n")
    write(target / "stage_hpc-1.dist-info/RECORD", "../../bin/stage,,\n")
    program = write(target / "bin/stage", "")
    script = "import stage_hpc; print(stage_hpc.program())"

    assert site.spawn(sys.executable, "-B", "-c", script, cwd=target).wait().path == program


def test_a_failure_raises_the_class_of_its_exit_code(site, value_of, model):
    cut = write(write_model(site.work / "models/cut") / "model.safetensors", "x")
    site.configure(tiers={"fast": {"budget": "1B"}})

    assert value_of("pull('tiny', no_such_flag=1)")[:2] == ["UsageError", 2]
    assert value_of("show('absent')")[:3] == ["NotFoundError", 3, "absent"]
    assert value_of("pull('cut')")[:3] == ["DamagedError", 4, str(cut)]
    kind, code, _, text = value_of("pull('tiny')")
    assert (kind, code) == ("NoRoomError", 5)
    error = site.json("pull", "tiny", code=5)["error"]
    assert text == f"{error['message']} (next: {error['remedy']})"


def test_every_documented_exit_code_has_a_class_of_its_own(value_of):
    table = (ROOT / "docs/reference/commands.md").read_text().partition("## Exit codes")[2]
    firsts = (line.split("|")[1].strip() for line in table.splitlines() if line.startswith("|"))
    documented = {first for first in firsts if first.isdigit()} - {"0"}

    classes = value_of("{n: c.__name__ for n, c in __import__('stage_hpc')._ERRORS.items()}")

    assert set(classes) == documented
    assert len(set(classes.values())) == len(documented)


@pytest.mark.parametrize(
    ("number", "raised"), [(15, ["StoppedError", 75]), (9, ["StageError", -9])]
)
def test_a_signal_to_the_program_is_raised(site, start, large_model, number, raised):
    script = start(f"pull('large', bwlimit={SLOWLY[1]!r})")
    script.wait_until(site.drafts, "the copy has begun")

    os.kill(children_of(script.pid)[0], number)

    assert script.wait().json[:2] == raised
