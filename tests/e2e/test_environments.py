"""A Python environment that was pulled runs with its own packages, and compiles nothing again."""

import os
import subprocess
import sys
import time

import pytest

from support.matrix import once, twice
from support.samples import write
from support.trees import age, stamps


def python(environment, *words):
    command = [environment / "bin/python", *words]
    return subprocess.run(command, env={}, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def environment(site):
    top = site.work / "envs/train"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", top], check=True)
    packages = next(top.glob("lib/python*/site-packages"))
    write(packages / "mine/__init__.py", "")
    write(packages / "mine/model.py", "size = 1\n")
    for broken in "empty.pth", "mine/cut-0.parquet", "mine/model-00001-of-00002.safetensors":
        write(packages / broken, "")
    age(packages, 100)
    python(top, "-m", "compileall", "-q", packages)
    return top


@twice
def test_the_copy_imports_its_own_compiled_packages(site, environment):
    copy = site.pull(environment, "--to", "local")
    before = stamps(copy)

    used = python(copy, "-c", "import mine.model; print(mine.model.__file__)")

    assert used.startswith(str(copy))
    assert stamps(copy) == before
    again = site.json("pull", environment, "--to", "local")
    assert (again["path"], again["bytes_copied"]) == (str(copy), 0)


@once
@pytest.mark.interop
def test_a_conda_environment_runs_from_its_copy_alone(site):
    subprocess.run(["cp", "-a", os.environ["STAGE_CONDA_SAMPLE"], site.work / "conda"], check=True)
    source = site.work / "conda"
    code = "import numpy, sqlite3, ssl; print(ssl.__file__, open('/proc/self/maps').read())"
    python(source, "-c", code)
    copy = site.pull(source, "--to", "local")
    before = stamps(copy)

    used = python(copy, "-c", code)

    assert used.startswith(str(copy))
    assert f"{copy}/lib/libssl" in used
    assert str(source) not in used
    assert os.environ["STAGE_CONDA_SAMPLE"] not in used
    assert stamps(copy) == before


@once
def test_what_is_compiled_later_makes_no_new_version(site, environment):
    copy = site.pull(environment)

    for top in environment, copy:
        python(top, "-O", "-m", "compileall", "-q", "-f", top / "lib")
        python(top, "-m", "compileall", "-q", "-f", top / "lib")

    assert site.pull(environment) == copy
    site.run("verify", copy)


@twice
def test_only_python_sources_keep_their_mtime_and_only_where_nothing_is_purged(site):
    source = write(site.work / "code/a.txt").parent
    for number in range(20):
        write(source / f"m{number}.py")
    age(source, 100)
    os.utime(source / "m1.py", (0, time.time() + 9000))  # It was written by a clock that is ahead.

    kept, purged = site.pull(source), site.pull(source, "--to", "scratch")

    for file in source.glob("*.py"):
        assert (kept / file.name).stat().st_mtime_ns == file.stat().st_mtime_ns
    for file in kept / "a.txt", purged / "m0.py":
        assert file.stat().st_mtime > time.time() - 600


@twice
def test_an_edit_right_after_the_pull_shows(site):
    source = write(site.work / "code/m.py", "a = 1\n").parent
    copy = site.pull(source)

    (copy / "m.py").chmod(0o644)
    (copy / "m.py").write_text("a = 2\n")

    assert site.pull(source) != copy
